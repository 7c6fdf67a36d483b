# Adds HL7 v2 over MLLP, with TLS and senders' certificates: `docker compose -f compose.yaml -f mllp.yaml up`.
services:
  ingest:
    environment:
      FEBRIS_MLLP_PORT: 2575
      FEBRIS_MLLP_CERTIFICATE: /etc/febris-mllp/certificate.pem
      FEBRIS_MLLP_KEY: /etc/febris-mllp/key.pem
      FEBRIS_MLLP_CLIENT_CA: /etc/febris-mllp/senders.pem
    volumes:
      - ${MLLP_FOLDER:?Set MLLP_FOLDER to a folder with certificate.pem, key.pem and senders.pem}:/etc/febris-mllp:ro
    ports: ["${MLLP_ADDRESS:-127.0.0.1}:2575:2575"]
