# yaml-language-server: $schema=mailover.schema.json
# Mailover's configuration. docs/configuration.md lists every key.
# ${file:NAME} reads a secret from a file in this folder. Edits to either apply
# within two seconds, except to listen, tls and database.

listen: 127.0.0.1:8525
database: /var/lib/mailover/mailover.db

# Who may call the API. Give each service a client of its own.
clients:
  admin:
    key: ${file:admin.key}
    scopes: [admin]
  # shop:
  #   key: ${file:shop.key}

# Mail goes to the first of these that works.
priority: [sendgrid]

providers:
  sendgrid:
    api_key: ${file:sendgrid.key}
  # smtp2go:
  #   api_key: ${file:smtp2go.key}
  # azure:
  #   connection_string: ${file:azure.key}
