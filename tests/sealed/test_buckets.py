import json

import obstore
import pytest
from servers import free_port
from toys import about, small_model

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.ingest.fetching.s3 import S3

MODEL, QUERY = small_model(), "images/red-small-left-0-0.png"


def uploaded(toys, url):
    store = obstore.store.from_url(url, client_options={"allow_http": True})
    for file in toys.rglob("*.*"):
        obstore.put(store, file.relative_to(toys).as_posix(), file)
    return store


@pytest.fixture
def fetches(monkeypatch):
    names, get = [], S3.get
    monkeypatch.setattr(S3, "get", lambda s3, key, *most: names.append(key) or get(s3, key, *most))
    return names


def test_a_prefix_is_read_as_its_folder_is_and_then_only_what_changed(s3, toys, fetches, postgres):
    store, output = uploaded(toys, "s3://shop/all"), f"{postgres.url}#bucket"
    obstore.put(store, "notes.txt", b"a")
    obstore.put(store, ".trash/a.png", b"a")
    obstore.put(
        obstore.store.from_url("s3://shop", client_options={"allow_http": True}), "all2/a.png", b"a"
    )
    with pytest.warns(UserWarning, match=r"Skipped in s3://shop/all: 1 .txt, 1 hidden"):
        index = build_index("s3://shop/all/", output, model=MODEL)
    folder = build_index(toys, "folder", model=MODEL)
    assert index.rows() == folder.rows()
    assert index.search(QUERY) == about(folder.search(QUERY), abs=1e-4)
    fetches.clear()
    obstore.put(store, QUERY, toys / "images/blue-large-right-0-0.png")
    obstore.put(store, "é +%.png", toys / QUERY)
    obstore.delete(store, [".trash/a.png", "notes.txt", "images/green-small-left-0-0.png"])
    with pytest.warns(UserWarning, match="1 pictures (are gone|have no row)|1 rows"):
        assert len(build_index("s3://shop/all", output)) == 180
    assert sorted(fetches) == [QUERY, "metadata.csv", "é +%.png"]
    assert index.search(str(toys / QUERY))[0]["file_name"] == "é +%.png"


def test_a_table_on_this_machine_is_remembered(s3, toys, rows):
    uploaded(toys, "s3://shop/tabled")
    rows.to_csv("styles.csv", index=False)
    build_index("s3://shop/tabled", "index", model=MODEL, table="styles.csv", multiple=["tags"])
    rows.assign(shop="theirs").to_csv("styles.csv", index=False)
    row = build_index("s3://shop/tabled", "index").search(QUERY)[0]["row"]
    assert (row["shop"], row["tags"]) == ("theirs", ["red", "left"])


def test_a_bucket_that_fails_empties_nothing_and_shows_no_key(s3, toys, monkeypatch):
    uploaded(toys, url := "s3://shop/failing")
    build_index(url, "index", model=MODEL)
    monkeypatch.setattr("aspect_fsl.ingest.fetching.s3.RETRIES", 0)
    faults = {
        "SignatureDoesNotMatch|access is denied": {"AWS_SECRET_ACCESS_KEY": "wrong-SECRET"},
        "no answer": {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"},
    }
    for cause, variables in faults.items():
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            with pytest.raises(InputError, match=f"Cannot list {url}: .*({cause})") as refused:
                build_index(url, "index", skip_unreadable=True)
        assert not any(each in str(refused.value) for each in ("SECRET", "the-key"))
    with pytest.raises(InputError, match="holds no images"):
        build_index("s3://shop/nothing", "index", overwrite=True)
    with pytest.raises(InputError, match=r"Cannot list s3://none|holds no images"):
        build_index("s3://none", "index", overwrite=True)
    assert len(Index("index")) == 180


def test_a_public_bucket_needs_no_keys(s3, toys, monkeypatch):
    uploaded(toys, "s3://open/toys")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert len(build_index("s3://open/toys", "index", model=MODEL)) == 180


def test_googles_client_reads_a_prefix(s3, toys, monkeypatch):
    """Google's XML API lists and gets as S3 does, so SeaweedFS stands in for it."""
    uploaded(toys, "s3://open/google")
    account = dict.fromkeys(["private_key", "private_key_id", "client_email"], "")
    account |= {"gcs_base_url": s3["AWS_ENDPOINT_URL"], "disable_oauth": True}
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    index = build_index("gs://open/google", "index", model=MODEL)
    assert (len(index), index.search(QUERY)[0]["row"]["colour"]) == (180, "red")
