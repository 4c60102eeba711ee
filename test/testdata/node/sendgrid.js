// Sends through the gateway at MAILOVER_URL with SendGrid's own library.
const mail = require('@sendgrid/mail');

const url = new URL(process.env.MAILOVER_URL);
if (url.hostname !== '127.0.0.1') throw new Error('the gateway must be on loopback');

mail.setApiKey(process.env.MAILOVER_API_KEY);
mail.client.setDefaultRequest('baseUrl', url.href); // after the key, which resets it
if (mail.client.createRequest({}).baseURL !== url.href) throw new Error('the base URL was not taken');

async function main() {
  const message = {
    from: 'Café <shop@example.com>',
    replyTo: 'help@example.com',
    subject: 'Hello {{name}}',
    text: 'Dear {{name}}',
    html: '<img src="cid:logo">',
    categories: ['receipt'],
    trackingSettings: { clickTracking: { enable: true } },
    attachments: [{ content: btoa('PNG'), filename: 'logo.png', type: 'image/png', disposition: 'inline', contentId: 'logo' }],
    personalizations: [
      { to: 'ann@example.com', bcc: 'audit@example.com', substitutions: { name: 'Ann' } },
      { to: { email: 'zoe@example.com', name: 'Zoë' }, substitutions: { name: 'Zoë' } },
    ],
  };
  const [reply] = await mail.send(message);
  console.log(reply.statusCode, reply.headers['x-message-id']);
  await mail.send({ ...message, from: 'nobody' }).catch((e) => console.log(e.code, e.response.body.errors[0].field));
}

main();
