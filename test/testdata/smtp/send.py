"""Sends the order mail with smtplib, over STARTTLS. Arguments: port, key."""
import smtplib
import ssl
import sys
from email.message import EmailMessage

message = EmailMessage()
message["From"] = "Shop <shop@example.com>"
message["To"] = "ann@example.com"
message["Bcc"] = "audit@example.com"
message["Subject"] = "Grüße"
message["X-Mailover-Tags"] = "receipt"
message.set_content("Schöne Grüße\n.and a dot\n")
with open("order.bin", "rb") as file:
    message.add_attachment(file.read(), "application", "octet-stream", filename="order.bin")

with smtplib.SMTP("127.0.0.1", int(sys.argv[1])) as smtp:
    smtp.starttls(context=ssl.create_default_context(cafile="cert.pem"))
    smtp.login("shop", sys.argv[2])
    smtp.send_message(message)
