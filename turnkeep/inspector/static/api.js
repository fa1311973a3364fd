// Talking to the server, with the token that the launch's address brought.

import { t, translatedError } from "./words.js";

const UNREACHABLE = t`Cannot reach turnkeep: check that “turnkeep ui” is still running.`;

let token = "";

/** Storage is per origin, port included, and may be blocked. */
export function stored(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return value;
  }
}

export const addressHasSecret = () => /^#(token|ticket)=/.test(location.hash);

export async function signIn() {
  const given = new URLSearchParams(addressHasSecret() ? location.hash.slice(1) : "");
  if (addressHasSecret()) history.replaceState(null, "", "/");
  if (given.has("ticket")) {
    token = given.get("ticket");
    await call("token").then(
      (answer) => given.set("token", answer.token),
      () => {},
    );
  }
  token = stored("token", given.get("token") ?? undefined) ?? "";
}

async function post(route, body, signal) {
  const response = await fetch(`/api/${route}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${encodeURIComponent(token)}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal,
    referrerPolicy: "same-origin", // under the page's no-referrer, some browsers send `Origin: null`
  }).catch(unreachable);
  if (response.ok) return response;
  const { error } = await response.json().catch(unreachable);
  throw Object.assign(new Error(translatedError(error)), { status: response.status });
}

function unreachable() {
  throw new Error(UNREACHABLE);
}

export const call = async (route, body = {}) => (await post(route, body)).json().catch(unreachable);

/** Calls `onEvent` for each event, and resolves only if the server says that it finished. */
export async function stream(route, body, onEvent, signal) {
  const reader = (await post(route, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) unreachable();
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.error) throw new Error(translatedError(event.error));
      if (event.done) return;
      onEvent(event);
    }
  }
}
