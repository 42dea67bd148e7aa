// Talks to the app's server. The token arrives in the address's fragment, which is then cleared.

export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

export const session = { readKey: "", project: null };

export function takeToken() {
  const token = location.hash.match(/^#token=([\w-]+)$/)?.[1];
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", "/#/");
  }
  return localStorage.getItem("token");
}

export const inProject = (path, key = session.project) => `/api/projects/${key}${path}`;

/** A path that does not start with "/api" belongs to the open project. */
function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const whole = path.startsWith("/api") ? path : inProject(path);
  return given.length ? `${whole}?${new URLSearchParams(given)}` : whole;
}

export async function ask(method, path, { query, json, body, signal } = {}) {
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}` };
  if (json) headers["content-type"] = "application/json";
  let response;
  try {
    response = await fetch(address(path, query), { method, headers, signal, body: json ? JSON.stringify(json) : body });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Refusal("The app does not answer. If it has been closed, start it again: your work is saved.");
  }
  const answer = await response.json().catch(() => ({}));
  signal?.throwIfAborted();
  if (response.ok) return answer;
  if (response.status === 401) throw new Refusal("tellapart has been started again. Open the page that it gave you, and this one works again too.", 401);
  throw new Refusal(answer.error ?? "Something went wrong in tellapart. Reload the page and try again.", response.status);
}

export const get = (path, query, signal) => ask("GET", path, { query, signal });
export const post = (path, json = {}) => ask("POST", path, { json });

/** For pictures and downloads, which cannot send the token. */
export const link = (path, query) => address(path, { ...query, key: session.readKey });

export const pictureOf = (photo, large = false) => link("/picture", { id: photo.id, v: photo.stamp, large });
