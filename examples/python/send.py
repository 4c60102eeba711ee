"""Posts a message to the Mailover at MAILOVER_URL, and prints its id."""
import http.client, json, os, random, time, urllib.error, urllib.request


def submit(message, key, tries=8):
    request = urllib.request.Request(
        os.environ["MAILOVER_URL"] + "/v1/messages",
        data=json.dumps(message).encode(),
        headers={"Authorization": "Bearer " + os.environ["MAILOVER_API_KEY"],
                 "Content-Type": "application/json", "Idempotency-Key": key})
    for n in range(tries):
        pause = random.uniform(0, min(30, 2 ** n))
        try:
            with urllib.request.urlopen(request, timeout=10) as reply:
                return json.load(reply)["id"]
        except urllib.error.HTTPError as error:
            if error.code < 500 and error.code not in (408, 429):
                raise ValueError(error.read().decode()) from None
            after = error.headers.get("Retry-After", "")
            pause = max(pause, int(after) if after.isdigit() else 0)
        except (OSError, http.client.HTTPException):
            pass  # It may be stored. The key makes asking again safe.
        time.sleep(pause)
    raise TimeoutError("Mailover did not take it; try again later, with the same key")


print(submit({"from": "shop@example.com", "to": "ann@example.com",
              "subject": "Your order", "text": "Thank you."}, "receipt-order-2"))
