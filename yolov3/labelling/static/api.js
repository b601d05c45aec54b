// Talking to the server. Addresses are relative to the page's, so each carries its token.

/** A failure whose message is for the user. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.isConflict = status === 409;
  }
}

export async function ask(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`api/${path}`, { method, headers, body: JSON.stringify(body) });
  } catch {
    throw new Refusal("The server has stopped. Start 'yolov3 label' again.");
  }
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw new Refusal(
    answer.problem ?? `The server failed: ${response.statusText}.`,
    response.status,
  );
}

const recent = new Map();

/** A picture's pixels, decoded. The last few are kept, so fetching one ahead makes it instant. */
export function pixels(id) {
  if (!recent.has(id)) {
    const image = Object.assign(new Image(), { src: `api/pictures/${id}/pixels`, alt: "" });
    const decoded = image.decode().then(
      () => image,
      () => (image.naturalWidth ? image : null), // a huge one may load, yet not decode ahead
    );
    recent.set(id, decoded);
    if (recent.size > 4) recent.delete(recent.keys().next().value);
  }
  return recent.get(id);
}
