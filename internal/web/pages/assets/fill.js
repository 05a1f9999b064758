// A box that waits for the daemon's answer.
import { el, patch } from "./dom.js";
import { limit } from "./request.js";

export const problem = (error) => el("p.problem", { role: "alert" }, error.message);

// fill patches a box with what build gives, or with its error. The latest call wins.
export async function fill(box, build) {
  const turn = Symbol();
  box.turn = turn;
  box.ariaBusy = true;
  // Calls queue at the rate limit, so that those which are overtaken spend none of it.
  if (limit.waiting > 0) await box.building;
  if (box.turn !== turn) return;

  box.building = build().catch((error) => {
    if (!error.passing) return [problem(error)];
    setTimeout(() => box.turn === turn && fill(box, build), 3000);
    return [el("p.quiet", { role: "status" }, `${error.message} This will appear when it answers.`)];
  });
  const content = await box.building;
  if (box.turn !== turn) return;
  patch(box, content);
  box.ariaBusy = false;
}
