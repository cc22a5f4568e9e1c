// Works the buttons that turn Web Push on and off. A button's `data-push` is the server's key, or empty for off.

/**
 * @param {string} endpoint
 * @param {Record<string, string>} fields
 * @returns {Promise<void>}
 */
async function tellServer(endpoint, fields) {
  const answer = await fetch(`/ui/${endpoint}`, { method: "POST", body: new URLSearchParams(fields) });
  if (!answer.ok) throw new Error((await answer.json()).message);
}

/**
 * @param {string} key
 * @returns {Promise<string>} What to say.
 */
async function switchPush(key) {
  if (!("PushManager" in window)) throw new Error("this browser has no push here, which needs HTTPS");
  // First of all, because Safari asks only in direct answer to a tap.
  if (key && (await Notification.requestPermission()) !== "granted") {
    throw new Error("the browser's settings block notifications from this site");
  }
  const { pushManager } = await navigator.serviceWorker.ready;
  const former = await pushManager.getSubscription();
  if (former) {
    await tellServer("unsubscribe", { endpoint: former.endpoint });
    await former.unsubscribe();
  }
  if (!key) return "Push is off here.";
  const subscription = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  await tellServer("subscribe", { endpoint: subscription.endpoint, ...subscription.toJSON().keys });
  return "Push is on here.";
}

document.addEventListener("click", async ({ target }) => {
  const key = target instanceof HTMLElement ? target.dataset.push : undefined;
  const output = document.querySelector("#push output");
  if (key === undefined || !output || output.ariaBusy) return;
  output.ariaBusy = "true";
  try {
    [output.textContent, output.className] = [await switchPush(key), "notice good"];
  } catch (failure) {
    const cause = failure instanceof Error ? failure.message : String(failure);
    [output.textContent, output.className] = [`That did not work: ${cause}.`, "notice bad"];
  }
  output.ariaBusy = null;
});
