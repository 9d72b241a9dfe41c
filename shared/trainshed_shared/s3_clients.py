"""How a bucket is addressed at each kind of S3 server."""

import re
from datetime import datetime
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.credentials.credentials import Credentials
from minio.helpers import BaseURL, DictType

USUAL_REGION = "us-east-1"
_SHA256_HEADER = "x-amz-content-sha256"

# These take a bucket only in the name of the host. The request for its region has it in the path, so that fails too.
_CLOUDS = [
    re.compile(rf"(?:[\w.-]+\.)??(?P<host>{pattern})")
    for pattern in (
        r"cos(?:-internal)?\.(?P<region>[\w-]+)\.(?:myqcloud\.com|tencentcos\.cn)",  # Tencent COS
        r"(?:s3\.)?oss-(?P<region>[\w-]+?)(?:-internal)?\.aliyuncs\.com",  # Alibaba OSS
        r"obs\.(?P<region>[\w-]+)\.myhuaweicloud\.(?:com|eu)",  # Huawei OBS
        r"tos-s3-(?P<region>[\w-]+)\.(?:i?volces|i?bytepluses)\.com",  # Volcengine TOS
    )
]


class S3Client(Minio):
    """The minio package hashes each body, and has no way to be told its checksum."""

    def put_hashed(self, bucket: str, key: str, data: bytes, sha256: str) -> None:
        self._put_object(bucket, key, data, {"Content-Type": "application/octet-stream", _SHA256_HEADER: sha256})

    def _build_headers(
        self, host: str, headers: DictType | None = None, body: bytes | None = None, creds: Credentials | None = None
    ) -> tuple[DictType, datetime]:
        if not (headers and body and (sha256 := headers.get(_SHA256_HEADER))):
            return super()._build_headers(host, headers, body, creds)
        headers, date = super()._build_headers(host, dict(headers), None, creds)
        return headers | {"Content-Length": str(len(body)), _SHA256_HEADER: sha256}, date


def region_in(url: str) -> str | None:
    """The region that a cloud's address names."""
    cloud = _cloud_at(url)
    return cloud["region"] if cloud else BaseURL(url, None).region or None


def s3_client(
    url: str, access_key: str, secret_key: str, http: urllib3.PoolManager, *, region: str | None, virtual_hosted: bool
) -> S3Client:
    """Without a region, and at an address that names none, it asks the server."""
    address, cloud = urlsplit(url), _cloud_at(url)
    host = address.netloc
    if cloud:  # its console shows the address with the bucket in front
        host = f"{cloud['host']}:{address.port}" if address.port else cloud["host"]
    region = region or region_in(url) or (USUAL_REGION if virtual_hosted else None)
    secure = address.scheme == "https"
    client = S3Client(
        host, access_key=access_key, secret_key=secret_key, secure=secure, region=region, http_client=http
    )
    if cloud or virtual_hosted:
        client.enable_virtual_style_endpoint()  # type: ignore[no-untyped-call]
    return client


def bucket_url(client: Minio, bucket: str) -> str:
    """Where forms are sent. The client tells it only as part of an object's address."""
    address = urlsplit(client.presigned_get_object(bucket, "key"))
    return address._replace(path=address.path.removesuffix("/key") or "/", query="").geturl()


def _cloud_at(url: str) -> re.Match[str] | None:
    return next(filter(None, (cloud.fullmatch(urlsplit(url).hostname or "") for cloud in _CLOUDS)), None)
