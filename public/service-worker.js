// Shows pushes. Says so when a page cannot be loaded, and keeps trying. It stores nothing and sees
// no command, so no reading is ever shown from a cache and no tap is ever sent late.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));

const OFFLINE = `<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="refresh" content="3">
<title>No connection · Muster</title>
<main style="max-width: 24rem; margin: 20vh auto; padding: 1rem; font: 1rem/1.5 system-ui, sans-serif">
<h1>No connection</h1>
<p>Muster cannot be reached, so nothing can be shown or switched. This page tries again by itself.</p>
</main>`;

/** What a proxy answers while the server behind it is down. */
const UNREACHABLE = [502, 504];

/**
 * @param {Request} request
 * @returns {Promise<Response>}
 */
async function pageOrNotice(request) {
  const page = await fetch(request).catch(() => undefined);
  const isOutage = page?.status === 503 && !page.headers.get("content-type")?.includes("html");
  if (page && !isOutage && !UNREACHABLE.includes(page.status)) return page;
  return new Response(OFFLINE, { status: 503, headers: { "content-type": "text/html" } });
}

worker.addEventListener("install", (event) => event.waitUntil(worker.skipWaiting()));
worker.addEventListener("activate", (event) => event.waitUntil(worker.clients.claim()));
worker.addEventListener("fetch", (event) => {
  const { mode, method, url } = event.request;
  const isPage = mode === "navigate" && method === "GET" && !/^\/(ui|api)\/|^\/readyz/.test(new URL(url).pathname);
  if (isPage) event.respondWith(pageOrNotice(event.request));
});

worker.addEventListener("push", (event) => {
  /** @type {{id: string, title: string, body: string, path: string}} */
  const { id, title, body, path } = event.data?.json();
  // With the same tag, a message that is sent twice shows once.
  event.waitUntil(worker.registration.showNotification(title, { body, tag: id, data: path, icon: "/icon-192.png" }));
});
worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(worker.clients.openWindow(event.notification.data));
});
