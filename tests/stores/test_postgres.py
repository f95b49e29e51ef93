"""PostgreSQL as others run it: with few rights, through PgBouncer, and while it is replaced."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import psycopg
import pytest
import servers
from pictures import disc
from toys import COLOURS, about

from aspect_fsl import Index, InputError, build_index
from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.search.build import copy_index
from aspect_fsl.stores import store_at
from aspect_fsl.stores.base import Forbidden, Unavailable
from aspect_fsl.stores.postgres import store
from aspect_fsl.stores.postgres.address import Address
from aspect_fsl.stores.postgres.database import MOST_CONNECTIONS, Database, Session
from aspect_fsl.stores.postgres.mirrors import Mirror

QUERY = "images/blue-large-left-0-0.png"
SEARCHES = [{}, {"aspect": "colour"}, {"aspect": "side", "where": {"price": "10..150"}}]
NUMBERS = count()


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = [connection.execute(each) for each in statements][-1]
        return cursor.fetchall() if cursor.description else None


def as_role(url, role):
    return url.replace("//postgres@", f"//{role}@")


def new_database(postgres, options=""):
    run(postgres.url, f"CREATE DATABASE db{(number := next(NUMBERS))} {options}")
    return f"{postgres.url.rpartition('/')[0]}/db{number}"


def let_read(url):
    if not run(url, "SELECT 1 FROM pg_roles WHERE rolname = 'reader'"):
        run(url, "CREATE ROLE reader LOGIN")
    run(url, "GRANT USAGE ON SCHEMA aspect_fsl TO reader")
    run(url, "GRANT SELECT ON ALL TABLES IN SCHEMA aspect_fsl TO reader")


def kept_codes(url):
    return dict(
        run(url, "SELECT encoder, count(*) FROM aspect_fsl.embeddings WHERE region < 0 GROUP BY 1")
    )


def assert_exact(index):
    for asked in SEARCHES:
        hits, exact = (index.search(QUERY, **asked, exact=each) for each in (False, True))
        assert [e["distance"] for e in hits] == pytest.approx(
            [e["distance"] for e in exact], abs=1e-4
        )


@pytest.fixture
def url(postgres, built, worded, large):
    """Of a database of its own, with the toys."""
    copy_index(str(built / "index"), url := new_database(postgres))
    return url


@pytest.mark.parametrize(
    ("written", "password", "name"),
    [
        ("u:pa#ss@h/db#shop", "pa#ss", "shop"),
        ("u:12#34@h:5432/db", "12#34", "aspect_fsl"),
        ("u:p@s/s#1@h/db#shop", "p@s/s#1", "shop"),
        ("u:pa%23ss@h/db?sslmode=require#shop", "pa#ss", "shop"),
        ("u:pass@h/db#me@shop", "pass", "me@shop"),
    ],
)
def test_a_password_is_taken_whole(written, password, name):
    address = Address.of(f"postgresql://{written}")
    assert (address.options["password"], address.name, address.server) == (password, name, "h/db")


@pytest.mark.parametrize("written", ["u:open#sesame@{}/db", "u@{}/db?password=open#sesame"])
def test_no_part_of_a_password_is_shown(written):
    with pytest.raises(InputError, match="No connection") as error:
        Index(f"postgresql://{written.format(f'127.0.0.1:{servers.free_port()}')}")
    assert "sesame" not in str(error.value)


def test_a_replaced_collection_appears_at_once_and_whole(url, built, monkeypatch):
    (writer := Index(url)).add("new.png", disc("red"))
    writer.define("hue", values=list(COLOURS))
    let_read(url)
    reader = Index(as_role(url, "reader"))
    written, go_on, fill = threading.Event(), threading.Event(), store._write_derived

    def pausing(*given):
        fill(*given)
        written.set()
        assert go_on.wait(60)

    monkeypatch.setattr(store, "_write_derived", pausing)
    with ThreadPoolExecutor(1) as pool, store_at(url).view() as earlier:
        copying = pool.submit(copy_index, str(built / "index"), url, overwrite=True)
        assert written.wait(60)
        # These include an aspect's first search.
        for index in (writer, reader):
            assert (len(index), "hue" in index.aspects()) == (181, True)
            assert_exact(index)
        go_on.set()
        copying.result()
        assert len(earlier.select()) == len(earlier.embeddings(earlier.select())) == 181
    assert (len(reader), "hue" in reader.aspects()) == (180, False)
    assert set(kept_codes(url).values()) == {180}
    assert_exact(reader)


def test_a_role_that_may_only_read_searches_through_pgbouncer(postgres, url, built, toys, program):
    let_read(url)
    with servers.pgbouncer(program("pgbouncer"), postgres) as port:
        pooled = url.replace(str(postgres.port), str(port))
        owner = copy_index(str(built / "index"), pooled, overwrite=True)
        readers = [Index(as_role(pooled, "reader")) for _ in range(3)]
        for number in range(4):
            owner.add(
                f"{number}.png", toys / f"images/blue-large-left-{number}-1.png", {"price": 20}
            )
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(assert_exact, readers))
        owner.define("hue", values=list(COLOURS))
        assert readers[0].search(QUERY, aspect="hue") == about(owner.search(QUERY, aspect="hue"))
        with pytest.raises(Forbidden, match="permission denied"):
            readers[0].remove(QUERY)
        assert len(build_index(built / "shop", pooled)) == 184


def test_it_needs_no_extension_and_no_superuser(postgres, built, worded, large):
    url = new_database(postgres)
    run(url, "CREATE ROLE shop LOGIN", f"GRANT CREATE ON DATABASE {url.rpartition('/')[2]} TO shop")
    assert_exact(copy_index(str(built / "index"), as_role(url, "shop")))
    assert run(url, "SELECT extname::text FROM pg_extension") == [("plpgsql",)]


def test_a_database_in_sql_ascii_holds_any_text(postgres, built, worded, large):
    url = new_database(postgres, "ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    (index := copy_index(str(built / "index"), url)).update(QUERY, {"Größe": "大"})
    assert [hit["row"]["Größe"] for hit in index.search(QUERY, where={"größe": "大"})] == ["大"]
    assert_exact(index)


def test_a_service_fetches_codes_unless_they_differ_from_its_own(worked_out, url):
    worked_out.clear()
    before = Index(url).search(QUERY)
    assert max(worked_out) < 10
    run(
        url,
        "UPDATE aspect_fsl.embeddings SET embedding = substr(embedding, 5) || '1234' WHERE region < 0",
    )
    shutil.rmtree(cache_folder() / "codes")
    assert Index(url).search(QUERY) == before
    assert max(worked_out) > 100


def test_a_full_disk_and_a_timeout_are_named(url):
    database = Database(url)
    with pytest.raises(OSError, match="no room left"), database.session(True) as ask:
        ask("DO $$ BEGIN RAISE 'could not extend file' USING ERRCODE = 'disk_full'; END $$")
    with pytest.raises(Unavailable, match="statement timeout"), database.session(True) as ask:
        ask("SET LOCAL statement_timeout = 1; SELECT pg_sleep(1)")


def test_a_run_drops_an_older_release_s_tables_of_vectors(url, built):
    run(url, f"CREATE TABLE aspect_fsl.vectors_{'a' * 24}_{'b' * 8} (id bigint)")
    build_index(built / "shop", url, overwrite=True)
    assert not run(url, "SELECT tablename FROM pg_tables WHERE tablename ~ '^vec'")


def test_more_marks_or_labels_take_no_more_lookups(url, monkeypatch):
    index, asked, ask = Index(url), [], Session.__call__
    names = [each["file_name"] for each in index.rows()][::9]
    monkeypatch.setattr(Session, "__call__", lambda *e, **k: asked.append(e[1]) or ask(*e, **k))

    def lookups(some):
        asked.clear()
        index.search(QUERY, like=some[::2], dislike=some[1::2])
        index.define(f"first {len(some)}", labels={e: str(n % 2) for n, e in enumerate(some)})
        return sum("AND name =" in each for each in asked)

    assert 0 < lookups(names[:4]) == lookups(names)


def test_the_pool_has_a_bound(url):
    database = Database(f"{url}?application_name=bounded")

    def count_them(_):
        with database.session(writing=False) as ask:
            ask("SELECT pg_sleep(0.1)")
            return ask("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'bounded'")

    with ThreadPoolExecutor(3 * MOST_CONNECTIONS) as pool:
        assert max(pool.map(count_them, range(3 * MOST_CONNECTIONS)))[0][0] <= MOST_CONNECTIONS


@pytest.mark.parametrize("usual", [1024, 2])
def test_the_sample_follows_a_collection_that_grows(six, monkeypatch, usual):
    monkeypatch.setattr("aspect_fsl.ingest.changes.SAMPLE", usual)
    with store_at(six.place).view() as view:
        before = view.settings.sample
    for number in range(len(six.index) + 2):
        six.index.add(f"{usual}/{number}.png", disc((0, usual % 251, 9 * number)))
    with store_at(six.place).view() as view:
        assert view.settings.sample != before


def test_a_run_leaves_services_nothing_to_derive_or_to_read_again(
    worked_out, url, built, tmp_path, monkeypatch
):
    monkeypatch.setattr("aspect_fsl.ingest.run.SAMPLE", 10)
    shop = shutil.copytree(built / "shop", tmp_path / "shop")
    spare = sorted((shop / "images").glob("red-*"))
    assert_exact(service := Index(url))
    keys, since, at = set(kept_codes(url)), [], Mirror.at

    def noting(mirror, version, caught_up):
        return at(mirror, version, lambda *old: since.append(old[1]) or caught_up(*old))

    for each in spare[:3]:
        each.unlink()
    with pytest.warns(UserWarning, match="3 pictures are gone"):
        build_index(shop, url, overwrite=True)
    monkeypatch.setattr(Mirror, "at", noting)
    assert_exact(service)
    assert (len(service), set(kept_codes(url))) == (177, keys)
    assert min(since) >= 0

    for each in spare[3:30]:
        each.unlink()
    with pytest.warns(UserWarning, match="27 pictures are gone"):
        build_index(shop, url)
    assert keys.isdisjoint(kept_codes(url))
    worked_out.clear()
    service.search(QUERY, examples=[each["file_name"] for each in service.rows(limit=3)])
    assert (len(service), max(worked_out) < 10) == (150, True)
    assert_exact(service)


def test_connections_are_kept_alive_unless_the_url_says_otherwise(url):
    for query, seconds in ("", "60"), ("?keepalives_idle=7", "7"):
        with Database(url + query).session(writing=False) as ask:
            assert ask.connection.info.get_parameters()["keepalives_idle"] == seconds


def test_a_run_holds_its_lock_with_no_open_transaction(url):
    others = "SELECT state FROM pg_stat_activity WHERE datname = current_database()"
    with store_at(url).building(False):
        assert not run(url, f"{others} AND state LIKE 'idle in%'")
        with pytest.raises(Unavailable, match="Another process"), store_at(url).building(False):
            pass
    with store_at(url).building(False):
        pass


def test_runs_take_turns_through_pgbouncer_and_hold_up_no_vacuum(postgres, url, program):
    holding = (
        "SELECT 1 FROM pg_stat_activity WHERE state LIKE 'idle in%' AND backend_xmin IS NOT NULL"
    )
    with servers.pgbouncer(program("pgbouncer"), postgres) as port:
        pooled = url.replace(str(postgres.port), str(port))
        for first, second in (pooled, pooled), (pooled, url), (url, pooled):
            with store_at(first).building(False):
                assert not run(url, holding)
                with pytest.raises(Unavailable, match="Another"), store_at(second).building(False):
                    pass
