"""A sandbox's own certificate authority. The operator and each proxy derive the same one, so none is stored."""

from datetime import UTC, datetime
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# Its certificates are of use only while their sandbox runs, so they need not expire.
_FROM, _UNTIL = datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Sandlot egress proxy")])
_HOST_NAME = x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Sandlot")])
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)
_PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, seed: str) -> None:
        # With 248 bits, the number is below the order of the curve.
        self._key = ec.derive_private_key(int(seed[:62], 16), ec.SECP256R1())

    @property
    def pem(self) -> str:
        """Its certificate, which is the same each time."""
        builder = (
            _builder(_NAME, self._key, 1)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
        )
        return builder.sign(self._key, hashes.SHA256(), ecdsa_deterministic=True).public_bytes(_PEM).decode()

    def issue(self, host: str) -> bytes:
        """A new key and its certificate for a server, in PEM form."""
        key = ec.generate_private_key(ec.SECP256R1())
        builder = (
            _builder(_HOST_NAME, key, x509.random_serial_number())
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return private + builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _builder(subject: x509.Name, key: ec.EllipticCurvePrivateKey, serial: int) -> x509.CertificateBuilder:
    builder = x509.CertificateBuilder(_NAME, subject, key.public_key(), serial, _FROM, _UNTIL)
    return builder.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
