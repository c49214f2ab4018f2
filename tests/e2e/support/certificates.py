"""A throwaway certificate authority, and certificates for 127.0.0.1 that it signed."""

import ssl
import subprocess

KEY_PASSWORD = "key-hunter2"


class Certificates:
    def __init__(self, folder):
        self._folder = folder
        self.authority, _ = self._make("authority", "-nodes")
        self.stranger, _ = self._make("stranger", "-nodes")
        signed = ["-CA", self.authority, "-CAkey", folder / "authority.key"]
        signed += ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
        self.client, self.client_key = self._make("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
        certificate, key = self._make("server", "-nodes", *signed)
        self.server = folder / "server-with-key.pem"
        self.server.write_text(key.read_text() + certificate.read_text())

    def _make(self, name, *options):
        certificate, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", f"/CN={name}", "-days", "2", "-out", certificate, "-keyout", key, *options]
        subprocess.run(command, check=True, capture_output=True)
        return certificate, key

    def server_context(self):
        """For a server that also wants its clients' certificates."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.load_cert_chain(self.server)
        context.verify_mode = ssl.CERT_REQUIRED
        return context
