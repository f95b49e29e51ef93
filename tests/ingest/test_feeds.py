"""A table of URLs, into each store."""

import io
import logging
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from clients import client_of
from hosts import Host
from PIL import Image
from toys import about, small_model

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.ingest.fetching.ledger import Ledger
from aspect_fsl.stores import store_at

MODEL = small_model()


@pytest.fixture(params=["folder", pytest.param("postgres", marks=pytest.mark.slow)])
def output(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "index")
    return f"{request.getfixturevalue('postgres').url}#{tmp_path.name}"


def feed(urls, name="feed.csv", **columns):
    pd.DataFrame({"sku": range(len(urls)), "image": urls} | columns).to_csv(name, index=False)
    return name


def urls_of(host, query=""):
    return [f"{host.url}/{name}{query}" for name in host.files]


def index(source="feed.csv", output="index", **options):
    return build_index(source, output, **{"model": MODEL, "private_hosts": True} | options)


def ids_in(output):
    with store_at(output).view() as view:
        return {e.name.partition("/")[2]: e.id for e in view.pictures() if e.present}


def test_a_feed_gives_the_hits_of_its_folder_and_thumbnails_with_no_host(host, output):
    (folder := Path("mirror", host.name, "p")).mkdir(parents=True)
    for name, content in host.files.items():
        (folder.parent / name).write_bytes(content)
    table = feed(urls_of(host), colour=["Red", "red", "blue"] * 4)
    fetched, mirrored = index(table, output), index("mirror", "other", table=table)
    query = f"{host.name}/p/3.png"
    asked = {"where": {"colour": "red"}, "top_k": 12}
    assert fetched.search(query, **asked) == about(mirrored.search(query, **asked), abs=1e-4)
    assert (host.sent(), len(fetched.search(query, **asked))) == (sorted(host.files), 8)
    with client_of(output) as client:
        jpeg = client.get(f"/thumbnails/{query}", params={"size": "large"}).content
        assert Image.open(io.BytesIO(jpeg)).size == (32, 32)
        assert client.get("/explorer/collection").json()["title"] == "feed.csv"
        assert client.post("/search", json={"query": urls_of(host)[0]}).status_code == 404
    assert host.seen == []


@pytest.mark.parametrize("sends", ["etag", "date", None])
def test_a_second_run_fetches_what_changed_and_encodes_what_is_new(host, output, encoded, sends):
    host.sends, spare = sends, host.files.pop("p/11.png")
    index(feed(urls_of(host, "?Expires=1&Signature=a")), output)
    ids, _ = ids_in(output), (host.sent(), encoded.clear())
    Index(output).update(f"{host.name}/p/1.png", {"note": "mine"})
    host.files["p/0.png"], host.dates["p/0.png"] = spare, "Tue, 02 Jan 2024 00:00:00 GMT"
    host.files["moved.png"] = host.files.pop("p/1.png")
    del host.files["p/2.png"]
    with pytest.warns(UserWarning, match="1 pictures are gone"):
        index(feed(urls_of(host, "?Expires=2&Signature=b"), "tonight.csv"), output)
    assert host.sent() == (["moved.png", "p/0.png"] if sends else sorted(host.files))
    assert sum(encoded) == 1
    ids["moved.png"] = ids.pop("p/1.png")
    del ids["p/2.png"]
    assert ids_in(output) == ids
    rows = {each["file_name"].partition("/")[2]: each["row"] for each in Index(output).rows()}
    assert rows["moved.png"] == {"sku": "9", "image": f"{host.url}/moved.png", "note": "mine"}
    assert rows["p/3.png"]["sku"] == "1"


def test_a_date_is_not_trusted_for_another_query(host):
    host.sends, url = "date", f"{host.url}/get?id="
    host.files |= {"get?id=1": host.files["p/1.png"], "get?id=2": host.files["p/2.png"]}
    index(feed([f"{url}1"]))
    assert index(feed([f"{url}2"])).search(host.files["p/2.png"])[0]["distance"] < 1e-4
    rows = index(feed([f"{url}1", f"{url}2"])).rows()
    assert {each["row"]["image"] for each in rows} == {f"{url}1", f"{url}2"}
    assert all(each["file_name"].startswith(f"{host.name}/get~") for each in rows)


def test_dead_links_are_all_listed_and_the_next_run_fetches_nothing_twice(host, output, encoded):
    host.files["page.png"] = b"<html>"
    table = feed([*urls_of(host), f"{host.url}/lost.png"])
    with (
        pytest.warns(UserWarning, match=r"Line 15: Cannot fetch \S+/lost.png: .* 404 Not Found"),
        pytest.raises(InputError, match=r"Line 14: Cannot read \S+/page.png.*--skip-unreadable"),
    ):
        index(table, output)
    host.sent()
    with pytest.warns(UserWarning, match="Skipped") as told:
        assert len(index(table, output, skip_unreadable=True)) == 12
    assert (len(told), host.sent(), sum(encoded)) == (2, ["page.png"], 12)
    assert list(store_at(output).fetched()) == []


def test_many_dead_links_go_into_a_file(host, monkeypatch):
    monkeypatch.setattr("aspect_fsl.ingest.fetching.dead_links.MOST_TOLD", 2)
    table = feed([*urls_of(host), *(f"{host.url}/{e}.png" for e in range(5))])
    with pytest.warns(UserWarning, match="Skipped|All 5") as told:
        index(table, skip_unreadable=True)
    listed = pd.read_csv(str(told[-1].message).partition("listed in ")[2].removesuffix("."))
    assert (len(told), listed.line.tolist()) == (3, [14, 15, 16, 17, 18])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("fault", [503, 404, 403, "a page", "closed"])
def test_a_host_that_is_down_empties_nothing(host, output, fault):
    with Host(dict([host.files.popitem()])) as other:
        before = index(feed(urls_of(host) + urls_of(other)), output).rows()
        answer = (200, b"Back soon") if fault == "a page" else (fault,)
        host.faults["*"] = lambda request: request.answer(*answer)
        if fault == "closed":
            host.faults["*"] = lambda request: setattr(request, "close_connection", True)
            host.__exit__()
        with pytest.raises(InputError, match=r"10 more.*is as it was"):
            index(output=output)
        assert index(output=output, skip_unreadable=True).rows() == before
        other.faults = host.faults
        with pytest.raises(InputError, match="No picture could be read"):
            index(output=output, skip_unreadable=True)
    with client_of(output) as client:
        assert all(client.get(f"/thumbnails/{each['file_name']}").is_success for each in before)


def test_a_picture_that_is_gone_from_a_working_host_goes(host, output):
    index(feed(urls_of(host)), output)
    content = host.files.pop("p/4.png")
    with pytest.warns(UserWarning, match="404|1 pictures are gone"):
        assert len(index(output=output, skip_unreadable=True)) == 11
    assert len(store_at(output).thumbnails()) == 11
    host.files["p/4.png"] = content
    assert len(index(output=output)) == len(store_at(output).thumbnails()) == 12


def test_what_the_user_did_before_and_during_a_run_stays(host, output, monkeypatch):
    extra, name = host.files.pop("p/11.png"), f"{host.name}/p/0.png"
    (built := index(feed(urls_of(host)), output)).remove(f"{host.name}/p/1.png")
    built.update(name, {"sku": "mine"})
    index(output=output, overwrite=True)
    assert (len(built), built.rows()[0]["row"]["sku"]) == (10, "mine")
    count = Ledger.count

    def meanwhile(ledger, rows):
        if rows == "problems" and len(built) == 10:
            built.add("added.png", extra, {"sku": "new"})
        return count(ledger, rows)

    monkeypatch.setattr(Ledger, "count", meanwhile)
    with pytest.warns(UserWarning, match="overrules 1 cells"):
        assert len(index(output=output)) == 12
    rebuilt = index(output=output, model=small_model(image_size=40), overwrite=True)
    assert rebuilt.search("added.png")[0]["row"]["sku"] == "new"
    assert len(rebuilt.search(name, top_k=20)) == 12


def test_an_interrupted_run_changes_nothing_and_resumes(host, output, encoded, monkeypatch):
    monkeypatch.setattr("aspect_fsl.ingest.fetching.worker.MOST_ENCODED", 2)
    urls = urls_of(host)
    before, take, taken = index(feed(urls[:2]), output).rows(), Ledger.take, []

    def interrupted(ledger, files, problems=()):
        take(ledger, files := list(files), problems)
        taken.extend(files)
        if len(taken) >= 6:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Ledger, "take", interrupted)
        index(feed(urls), output)
    assert Index(output).rows() == before
    encoded.clear()
    assert len(index(output=output)) == 12
    assert sum(encoded) == 12 - len(
        {each.name for each in taken} | {e["file_name"] for e in before}
    )


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"x" * 9000)])
def test_lost_thumbnails_are_fetched_again(host, encoded, damage):
    index(feed(urls_of(host)))
    damage(next(Path("index").glob("fetched-*")))
    host.sent()
    with client_of("index") as client:
        assert "index" in client.get(address := f"/thumbnails/{host.name}/p/0.png").json()["detail"]
        index()
        assert (client.get(address).status_code, len(host.sent()), sum(encoded)) == (200, 12, 12)


def test_secrets_reach_the_host_and_nothing_else(host, output, toys, caplog, capsys):
    caplog.set_level(logging.DEBUG)
    base = f"http://ann:SECRET%40@{host.name}"
    urls = [
        f"{base}/{name}?X-Amz-Signature=SECRET&mine=SECRET" for name in (*host.files, "lost.png")
    ]
    urls += [
        f"{host.url}/a b.png?t=SECRET",
        "ftp://ann:SECRET@host/a.png",
        "http://ann:SE/CRET@host/a.png",
    ]
    also = f"see {base}/b.png?token=SECRET,{base}/c.png?sig=SECRET and {host.url}/?variant=2"
    bare = {"relative": "//ann:SECRET@host/a.png?sig=SECRET", "bare": "host/a.png?token=SECRET"}
    with warnings.catch_warnings(record=True, action="always") as told:
        rows = index(
            feed(urls, also=also, text="A/B?key", **bare), output, skip_unreadable=True
        ).rows()
        Path("bare.csv").write_text("\n".join(f"{each},1" for each in urls))
        with pytest.raises(InputError) as refused:
            index("bare.csv", "other")
        with pytest.raises(InputError, match="no keys in it") as other:
            index(urls[0], "other")
    assert {each.headers.get("Authorization") for each in host.seen} == {
        "Basic YW5uOlNFQ1JFVEA=",
        None,
    }
    assert all("SECRET" in each.path for each in host.seen)
    assert (
        rows[0]["row"]["also"] == f"see {host.url}/b.png,{host.url}/c.png and {host.url}/?variant=2"
    )
    assert (rows[0]["row"]["bare"], rows[0]["row"]["text"]) == ("host/a.png", "A/B?key")
    with pytest.raises(InputError, match="on this machine") as table:
        index(toys, "other", table=urls[0])
    with client_of(output) as client:
        unknown = client.post("/search", json={"query": urls[0]}).json()["detail"]
    assert "host and path" in unknown
    said = [
        rows,
        unknown,
        table.value,
        caplog.text,
        capsys.readouterr(),
        refused.value,
        other.value,
        [e.message for e in told],
    ]
    assert (len(told), "CRET" in repr(said)) == (4, False)
    assert not any(b"CRET" in each.read_bytes() for each in Path().glob("index/*.*"))


@pytest.mark.parametrize(
    "cell", ["file://{}", "{}", "own.png", "s3://shop/a.png", "//host/a.png", "http:///a"]
)
def test_a_cell_names_only_http_and_is_refused_before_any_fetching(host, cell):
    (own := Path("own.png").absolute()).write_bytes(host.files["p/0.png"])
    table = feed([*urls_of(host), cell.format(own)])
    with pytest.raises(
        InputError, match="Line 14: The picture's cell holds no URL of http or https"
    ):
        index(table)
    assert host.seen == []
    with pytest.warns(UserWarning, match="Skipped: Line 14"):
        assert len(index(table, skip_unreadable=True)) == 12


def test_another_source_is_refused_unless_it_overwrites(host, toys):
    index(feed(urls_of(host)[:6]))
    for source in (feed(urls_of(host)[6:], "other.csv"), toys):
        with pytest.raises(InputError, match=r"is of \S+feed.csv.*--overwrite"):
            index(source)
    assert len(index(toys, overwrite=True)) == 180
    assert len(store_at("index").thumbnails()) == 6


def test_a_table_beside_an_empty_folder_is_told_where_it_belongs(host, refusal):
    Path("empty").mkdir()
    said = refusal("index", "empty", "--table", feed(urls_of(host)), "--output", "index")
    assert "if feed.csv holds URLs, give it in place of the folder" in said


FORMS = {
    "one-column.csv": lambda rows, file: rows[["image"]].to_csv(file, index=False),
    "semicolons.csv": lambda rows, file: rows.to_csv(file, sep=";", encoding="utf-8-sig"),
    "url-first.csv": lambda rows, file: rows.iloc[:, ::-1].to_csv(file, index=False),
    "tabs.txt": lambda rows, file: rows.to_csv(file, sep="\t", lineterminator="\r\n"),
    "tabs.txt.gz": lambda rows, file: rows.to_csv(file, sep="\t"),
    "feed.jsonl.gz": lambda rows, file: rows.to_json(file, orient="records", lines=True),
    "feed.parquet": lambda rows, file: rows.to_parquet(file),
    "feed.jsonl": lambda rows, file: rows.to_json(file, orient="records", lines=True),
    "feed.xlsx": lambda rows, file: rows.to_excel(file, index=False, startrow=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_feed_as_people_save_it(host, form, monkeypatch):
    monkeypatch.setattr("aspect_fsl.data.tables.ROWS_IN_A_PART", 5)
    host.files["c_fill,w_9/é 1.png"] = host.files.pop("p/0.png")
    rows = pd.DataFrame({"link": "https://shop.example/article", "image": urls_of(host)})
    FORMS[form](rows, form)
    found = index(form).rows()
    assert {e["file_name"]: e["row"]["image"] for e in found} == {
        f"{host.name}/{name}": f"{host.url}/{name}" for name in host.files
    }


@pytest.mark.filterwarnings("ignore:In feed.csv, .* (go on with|shared by)")
def test_a_products_rows_are_read_alike_however_the_feed_is_parted(host, monkeypatch):
    monkeypatch.setattr("aspect_fsl.data.tables.ROWS_IN_A_PART", 20)
    a, b, c, d, e = urls_of(host)[:5]
    lines = [
        "Handle,Title,Size,Image",
        *(f"sock,{'Sock' * (not size)},{size},{a}" for size in range(19)),
    ]
    lines += [
        f"hat,Hat,S,{b}",
        f'hat,,,"{c}, {d}"',
        f"cap,HAT,M,{e}",
        f"bag,Bag,L,{a}",
        "pen,Pen,S,",
    ]
    Path("feed.csv").write_text("\n".join(lines))
    with pytest.warns(
        UserWarning, match="1 rows (name the picture of an earlier|of feed.csv have no URL)"
    ) as told:
        rows = [each["row"] for each in index().rows()]
    assert [each["Title"] for each in rows] == ["Sock", "Hat", "Hat", "Hat", "Hat"]
    assert (rows[0]["Size"].count(";"), rows[2]["Image"]) == (18, f"{c}; {d}")
    said = " ".join(str(each.message) for each in told)
    assert ("p/0.png on line 24" in said, "no URL: line 25" in said) == (True, True)


def test_urls_keep_their_case_and_a_column_of_file_names_is_kept(host):
    host.files = {"a.png": host.files["p/0.png"], "A.png": host.files["p/1.png"]}
    rows = index(feed(urls_of(host), filename=["one", "two"])).rows()
    assert [(e["row"]["image"][-5:], e["row"]["file_name in the feed"]) for e in rows] == [
        ("A.png", "two"),
        ("a.png", "one"),
    ]


def test_the_column_is_asked_for_if_two_could_be_meant_and_then_remembered(host):
    table = feed(urls_of(host)[:6], back=urls_of(host)[6:])
    with pytest.raises(InputError, match="several columns hold URLs: image, back"):
        index(table)
    with pytest.raises(InputError, match="did you mean back"):
        index(table, file_column="bak")
    with pytest.raises(InputError, match=r"column sku holds no URLs.*\(image, back\)"):
        index(table, file_column="sku")
    assert index(table, file_column="Back").rows() == index(table).rows()
    assert "p/11.png" in ids_in("index")


@pytest.mark.parametrize("delimiter", "\t|")
def test_two_stray_quotes_swallow_no_rows(host, delimiter):
    def with_titles(*titles):
        rows = [("title", "image"), *zip(titles, urls_of(host), strict=False)]
        Path("feed.csv").write_text("".join(delimiter.join(each) + "\n" for each in rows))
        return index()

    with pytest.raises(InputError, match="line 3: a quote is not closed"):
        with_titles("Radio", '"Big', "Lamp", 'TV 32"', "Fan")
    assert len(with_titles("Radio", '"Big\nand small"', "Lamp", 'TV 32"', "Fan")) == 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "cause"), [("f.csv", "line 13"), ("f.csv.gz", "whole gzip")])
def test_a_feed_that_is_cut_off_is_refused(host, name, cause):
    index(feed(urls_of(host), name, colour="red"))
    Path(name).write_bytes(Path(name).read_bytes()[:-12])
    with pytest.raises(InputError, match=cause):
        index(name, skip_unreadable=True)
    assert len(Index("index")) == 12


@pytest.mark.filterwarnings("ignore")
def test_most_pictures_go_only_if_that_is_asked_for(host, monkeypatch):
    monkeypatch.setattr("aspect_fsl.ingest.fetching.run.FEW", 2)
    index(feed(urls_of(host)))
    host.files = dict(list(host.files.items())[:5])
    with pytest.raises(InputError, match=r"gives 5 pictures, where the index has 12.*--overwrite"):
        index(skip_unreadable=True)
    with pytest.raises(InputError, match="gives 5 pictures"):
        index(feed(urls_of(host), colour="red"))
    assert len(Index("index")) == 12
    assert [each["row"]["colour"] for each in index(overwrite=True).rows()] == ["red"] * 5
