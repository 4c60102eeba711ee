services:
  mailover:
    build: .
    # A variable with no value here is passed on from the shell, or from .env.
    environment:
      MAILOVER_API_KEY: ${MAILOVER_API_KEY:?set it to a long random key}
      SENDGRID_API_KEY:
      SMTP2GO_API_KEY:
      SMTP2GO_USERNAME:
      SMTP2GO_PASSWORD:
      AZURE_COMMUNICATION_CONNECTION_STRING:
    ports: ["127.0.0.1:8525:8525"]
    volumes: ["data:/var/lib/mailover"]
    restart: unless-stopped
    # Longer than shutdown_timeout, or calls in flight are cut and may be sent twice.
    stop_grace_period: 60s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
