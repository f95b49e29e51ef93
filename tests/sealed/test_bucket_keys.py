"""Odd keys, endpoints and roles, against a mock."""

import json
import logging
import os
from pathlib import Path

import pytest
from buckets import bucket_of
from hosts import Host
from servers import free_port
from toys import small_model

from aspect_fsl import InputError, build_index

MODEL = small_model()
LOTS = ["lot", "lot#2", "lot?2", "lot 2", "lot%202", "100%", "lot+2"]
ODD = [
    "odd/a.png",
    "odd/b//c.png",
    "odd/b/d.png",
    "odd//e.png",
    "odd/e.png",
    "odd/f//",
    "odd/z.png",
]


@pytest.fixture
def bucket(toys, monkeypatch, tmp_path):
    keys = [*(f"{lot}/{place}.png" for place, lot in enumerate(LOTS)), *ODD]
    pictures = (each.read_bytes() for each in sorted((toys / "images").iterdir()))
    files = {key: b"" if key.endswith("/") else e for key, e in zip(keys, pictures, strict=False)}
    for name in [each for each in os.environ if each.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with bucket_of(files) as host:
        account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
        variables = {
            "AWS_ACCESS_KEY_ID": "the-key",
            "AWS_SECRET_ACCESS_KEY": "the-SECRET",
            "AWS_ENDPOINT_URL": host.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
            "GOOGLE_SKIP_SIGNATURE": "true",
            "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(
                account | {"gcs_base_url": host.url, "disable_oauth": True}
            ),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield host


def names(url):
    return [each["file_name"] for each in build_index(url, "index", model=MODEL).rows()]


@pytest.mark.parametrize("scheme", ["s3", "gs"])
@pytest.mark.parametrize("lot", LOTS)
def test_a_prefix_is_taken_as_it_is_written(bucket, scheme, lot):
    assert names(f"{scheme}://shop/{lot}") == [f"{LOTS.index(lot)}.png"]


def test_keys_in_the_url_are_refused_and_not_repeated(bucket):
    with pytest.raises(InputError, match="no keys in it") as refused:
        names("s3://shop/lot?aws_secret_access_key=SECRET")
    assert ("SECRET" in str(refused.value), bucket.seen) == (False, [])


def test_keys_with_two_slashes_are_indexed(bucket):
    found = names("s3://shop/odd")
    assert [each.partition("~")[0] for each in found] == [
        *("a.png", "b/c.png", "b/d.png", "e.png", "e.png", "z.png")
    ]
    bucket.sent()
    assert (names("s3://shop/odd"), set(bucket.sent())) == (found, {"shop"})


def test_a_key_that_googles_client_cannot_read_is_named(bucket):
    with pytest.raises(InputError, match=r"cannot read the key 'odd//e\.png'; rename it"):
        names("gs://shop/odd")


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("AWS_ENDPOINT_URL", "AWS_ENDPOINT"), ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")],
)
def test_of_two_endpoints_the_more_specific_counts(bucket, monkeypatch, right, wrong):
    monkeypatch.setenv(right, bucket.url)
    monkeypatch.setenv(wrong, f"http://127.0.0.1:{free_port()}")
    assert names("s3://shop/lot") == ["0.png"]


def test_a_containers_role_signs_though_the_machines_is_off(bucket, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    role = {"AccessKeyId": "role-key", "SecretAccessKey": "SECRET", "Token": "SECRET-token"}
    with Host(
        {"role": json.dumps(role | {"Expiration": "2999-01-01T00:00:00Z"}).encode()}
    ) as agent:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{agent.url}/role")
        assert names("s3://shop/lot") == ["0.png"]
    assert all("Credential=role-key/" in each.headers["Authorization"] for each in bucket.seen)
    assert "SECRET" not in caplog.text


def test_a_profile_is_read(bucket, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    Path("credentials").write_text("[default]\naws_access_key_id=mine\naws_secret_access_key=a")
    assert names("s3://shop/lot") == ["0.png"]
    assert "Credential=mine/" in bucket.seen[0].headers["Authorization"]


def test_a_body_that_breaks_off_is_fetched_again(bucket):
    def cut_short(request):
        del bucket.faults["shop/lot/0.png"]
        request.answer(200, b"half", Content_Length=100)
        request.close_connection = True

    bucket.faults["shop/lot/0.png"] = cut_short
    assert names("s3://shop/lot") == ["0.png"]
