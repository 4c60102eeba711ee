// Posts a message to the Mailover at MAILOVER_URL, and prints its id. Needs Node 18.
import { setTimeout as sleep } from "node:timers/promises";

async function submit(message, key, tries = 8) {
  const url = new URL(`${process.env.MAILOVER_URL}/v1/messages`);
  const body = JSON.stringify(message);
  const headers = {
    Authorization: `Bearer ${process.env.MAILOVER_API_KEY}`,
    "Content-Type": "application/json",
    "Idempotency-Key": key,
  };
  for (let n = 0; n < tries; n++) {
    let pause = Math.random() * Math.min(30, 2 ** n);
    let refusal;
    try {
      const reply = await fetch(url, { method: "POST", headers, body, signal: AbortSignal.timeout(10_000) });
      const text = await reply.text();
      if (reply.ok) return JSON.parse(text).id;
      if (reply.status < 500 && ![408, 429].includes(reply.status)) refusal = text;
      pause = Math.max(pause, Number(reply.headers.get("Retry-After")) || 0);
    } catch {
      // It may be stored. The key makes asking again safe.
    }
    if (refusal !== undefined) throw new Error(refusal);
    await sleep(pause * 1000);
  }
  throw new Error("Mailover did not take it; try again later, with the same key");
}

const message = { from: "shop@example.com", to: "ann@example.com", subject: "Your order", text: "Thank you." };
console.log(await submit(message, "receipt-order-3"));
