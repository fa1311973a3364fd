// Talking to the server, with the token that the launch's address brought.

import { t, translatedError } from "./words.js";

const UNREACHABLE = t`Cannot reach turnkeep: check that “turnkeep ui” is still running.`;
const STOPPED = 499; // the status of a turn that was stopped before its first word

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
    await post("token").then(
      (answer) => given.set("token", answer.token),
      () => {},
    );
  }
  token = stored("token", given.get("token") ?? undefined) ?? "";
}

/** What is fixed for a launch: the user, and the browser's time zone if the server knows it. */
export const session = {};

async function request(method, path, { query = {}, body, headers, signal } = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => [value ?? []].flat().map((each) => [name, each]));
  const response = await fetch(given.length ? `${path}?${new URLSearchParams(given)}` : path, {
    method,
    headers: { Authorization: `Bearer ${encodeURIComponent(token)}`, "Content-Type": "application/json", ...headers },
    body: typeof body === "string" ? body : JSON.stringify(body),
    signal,
    referrerPolicy: "same-origin", // under the page's no-referrer, some browsers send `Origin: null`
  }).catch(unreachable);
  if (response.ok || response.status === STOPPED) return response;
  const { error } = await response.json().catch(unreachable);
  throw Object.assign(new Error(translatedError(error.message)), { status: response.status });
}

function unreachable() {
  throw new Error(UNREACHABLE);
}

const json = async (...asked) => (await request(...asked)).json().catch(unreachable);

/** Call the API for this user, as in `api("PATCH", ["threads", id], {body})`. A body that is a text is JSON already. */
export const api = (method, parts, options) =>
  json(method, `/v1/users/${[session.user, ...parts].map(encodeURIComponent).join("/")}`, options);

/** The routes that are only for this page. */
export const view = (route, query) => json("GET", `/inspector/${route}`, { query });
export const post = (route, body) => json("POST", `/inspector/${route}`, { body });

/** Send the user's message, and call `onText` with the reply so far. Sent again with its id, it is stored once. */
export async function complete(threadId, message, { space, private: isPrivate }, onText) {
  const place = { "Thread-Id": threadId, Space: space, Private: isPrivate };
  const given = Object.entries({ ...place, Timezone: session.timezone, Transcript: false });
  const headers = Object.fromEntries(
    given.filter(([, value]) => value != null).map(([name, value]) => [`X-${name}`, encodeURIComponent(value)]),
  );
  const body = { messages: [{ role: "user", ...message }], stream: true };
  return readReply(await request("POST", "/v1/chat/completions", { body, headers }), onText);
}

/** Join the completion that is under way in a thread. */
export const follow = async (threadId, onText, signal) =>
  readReply(await request("GET", "/inspector/follow", { query: { thread_id: threadId }, signal }), onText);

async function readReply(response, onText) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = "", rest = ""; ;) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: {"))) {
      const { error, hidden, choices } = JSON.parse(line.slice("data: ".length));
      if (error) throw new Error(translatedError(error.message));
      text = hidden ? "" : text + (choices[0]?.delta.content ?? "");
    }
    onText(text);
  }
}
