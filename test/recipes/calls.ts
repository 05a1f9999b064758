import { createInterface } from 'node:readline';

function plain(_: string, value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Set ? [...value].sort() : value;
}

/** Each line of input is a function's name and its arguments. Each line of output is its result or its error. */
export async function answerCalls(functions: Record<string, (...args: never[]) => unknown>): Promise<void> {
  for await (const line of createInterface(process.stdin)) {
    const [name, ...args]: [string, ...never[]] = JSON.parse(line);
    try {
      console.log(JSON.stringify({ result: (await functions[name]!(...args)) ?? null }, plain));
    } catch (error) {
      console.log(JSON.stringify({ error: String(error) }));
    }
  }
}
