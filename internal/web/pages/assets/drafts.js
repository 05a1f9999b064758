// The requests that the reader wrote, newest first, in this browser's storage.

const key = "endorsed.drafts";
const kept = 10;

export function drafts() {
  try {
    return JSON.parse(localStorage.getItem(key)) ?? [];
  } catch {
    return []; // storage is turned off
  }
}

// keep stores a request in place of the one that it was edited from.
export function keep(request, before) {
  const others = drafts().filter((draft) => draft !== request && draft !== before);
  try {
    localStorage.setItem(key, JSON.stringify([request, ...others].slice(0, kept)));
  } catch {
    // Storage is full or turned off. The address still has the request.
  }
}
