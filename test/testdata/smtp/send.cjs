// Sends the order mail with nodemailer, over implicit TLS. Arguments: port, key.
const fs = require("node:fs");
const nodemailer = require("nodemailer");

nodemailer
  .createTransport({
    host: "127.0.0.1",
    port: Number(process.argv[2]),
    secure: true,
    tls: { ca: fs.readFileSync("cert.pem") },
    auth: { user: "apikey", pass: process.argv[3] },
  })
  .sendMail({
    from: "Shop <shop@example.com>",
    to: "ann@example.com",
    bcc: "audit@example.com",
    subject: "Grüße",
    headers: { "X-Mailover-Tags": "receipt" },
    text: "Schöne Grüße\n.and a dot\n",
    attachments: [{ path: "order.bin" }],
  });
