"""The page, in headless Chromium."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from shop import clicks, products, shop_model

import neuralcf
from neuralcf.cli.explain import figure

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a server's page, which must throw nothing, break no policy, and ask no other server."""
    page, faults, requests, homes = browser.new_page(), [], [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def visit(client, address=""):
        homes.append(str(client.base_url))
        assert "default-src 'none'" in page.goto(f"{homes[-1]}/{address}").headers["content-security-policy"]
        return page

    yield visit
    page.close()
    assert not faults
    assert all(url.startswith(tuple(homes)) for url in requests)


@pytest.fixture(scope="module")
def wares(run_server, tmp_path_factory):
    """A shop with types of event, one very busy user, many countries and towns, and watched files."""
    folder, items = tmp_path_factory.mktemp("wares"), products()
    busy = pd.DataFrame({"user": "busy", "item": items["item"].tolist() * 9, "event": "View"})
    log = pd.concat([clicks(), busy.assign(time=1_700_000_000 + 86_400 * busy.index)], ignore_index=True)
    log["country"] = [f"Land {n}" if n < 80 else "USA" for n in log.index]
    log["town"] = [f"Town {n % 400}" for n in log.index]
    items = items.assign(genres=["Comedy|Sci-Fi", "Drama"] * 12, added="2023-01-10")
    items.loc[23, "price"] = 12999.99
    items.to_csv(folder / "items.csv", index=False)
    items["item"].to_csv(folder / "stock.txt", index=False, header=False)
    data = neuralcf.read(log, item_features=items, context_col=["country", "town"])
    with neuralcf.core.errors.collect_notices():
        neuralcf.ItemKNN().fit(data, validation=False).save(folder / "m.ncf")
    with run_server(folder / "m.ncf", folder / "stock.txt", item_features=folder / "items.csv") as client:
        client.folder = folder
        yield client


def shows_list(page, client, route="/recommend", **fields):
    titles = [entry["title"] or entry["item"] for entry in client.ask(route, **fields)["items"]]
    expect(page.locator("#list .name")).to_have_text(titles)
    return titles


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")
    expect(page.locator("#search")).to_have_value("")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_the_view_follows_the_clock_and_survives_a_reload_and_back(visit, films, film_log):
    page = visit(films)
    find(page, "u7")
    watched = film_log["title"][film_log["user"] == "u7"].tolist()
    expect(page.locator("#history .name")).to_have_text(watched[::-1])
    timeless = shows_list(page, films, user="u7")

    page.fill("#hour", "20")
    expect(page.locator("#day [aria-pressed=true]")).to_have_text("Any")
    evening = shows_list(page, films, user="u7", at="20:00")
    press(page, "Sat")
    assert timeless != evening != shows_list(page, films, user="u7", at="Sat 20:00")
    page.select_option("[name=device]", "tv")
    asked = {"user": "u7", "at": "Sat 20:00", "context": {"device": "tv"}}
    shows_list(page, films, **asked)
    page.locator("#list button").nth(2).click()

    why = films.ask("/explain", item=films.items(**asked)[2], **asked)
    page.reload()
    shows_list(page, films, **asked)
    expect(page.locator("#why")).to_have_text(f"Why “{why['title']}”?")
    expect(page.locator("#reasons .summary")).to_have_text(why["summary"])
    for side, sign in (("up", 1), ("down", -1)):
        names = [one["cause"] for one in why["causes"] if sign * one["lift"] > 0][::sign]
        expect(page.locator(f"#reasons .lift:has(.{side}) .name")).to_have_text(names)
        shown = [one for one in why["causes"] if sign * one["lift"] > 0][::sign]
        facts = [one["fact"] for one in shown if one["fact"]]
        expect(page.locator(f"#reasons .lift:has(.{side}) .fact")).to_have_text(facts)
        printed = [figure(one["lift"], why["causes"]).replace("-", "\N{MINUS SIGN}") for one in shown]
        expect(page.locator(f"#reasons .lift:has(.{side}) .figure")).to_have_text(printed)
    for _ in range(3):
        page.go_back()
    shows_list(page, films, user="u7", at="20:00")


def test_no_panel_keeps_another_users_content_while_it_loads_or_after_it_fails(visit, films):
    page, held = visit(films, "#user=u7"), []
    expect(page.locator("#why")).to_be_visible()
    page.route("**/recommend", lambda route: held.append(route))
    find(page, "u8")
    expect(page.locator("#who")).to_have_text("User u8")
    expect(page.locator("#history .name").first).to_be_visible()
    for panel in ("#list", "#reasons"):
        expect(page.locator(panel)).to_have_text("Loading…")
    held[0].abort()
    page.click("#search")
    expect(page.locator("#matches")).to_be_visible()
    for panel in ("#list", "#reasons"):
        expect(page.locator(panel)).to_contain_text("The server does not answer")
    expect(page.locator("#list").get_by_text("Try again")).to_be_visible()


def test_every_panel_recovers_by_itself_after_the_network_was_cut(visit, films):
    page = visit(films, "#user=u7")
    expect(page.locator("#why")).to_be_visible()
    page.context.set_offline(True)
    page.evaluate("location.hash = 'user=u8'")
    page.fill("#search", "u9")
    for panel in ("#history", "#list", "#reasons", "#matches"):
        expect(page.locator(panel)).to_contain_text("The server does not answer")
    page.context.set_offline(False)
    first = shows_list(page, films, user="u8")[0]
    expect(page.locator("#why")).to_contain_text(first)
    expect(page.locator("#matches .name").first).to_have_text("u9")
    expect(page.locator(".failure:visible, #error:visible")).to_have_count(0)


def test_a_replaced_model_redraws_everything_and_a_refused_one_is_named(
    visit, serve, film_file, film_log, tmp_path
):
    client = serve(neuralcf.load(film_file))
    page = visit(client, "#user=u7&day=Sat&hour=20")
    shows_list(page, client, user="u7", at="Sat 20:00")
    timeless = neuralcf.train(film_log[film_log["user"] != "u7"][["user", "item"]], "ease", validation=False)
    timeless.save(tmp_path / "served.ncf")
    model_id = timeless.info()["model_id"]
    expect(page.locator("#notice")).to_contain_text("The model was replaced")
    expect(page.locator("#about")).to_contain_text(f"ease {model_id} · 99 users")
    expect(page.locator("#history")).to_contain_text("No user u7.")
    expect(page.locator("#reasons")).to_contain_text("The score is not personal")
    expect(page.locator("#hour")).to_be_hidden()
    shows_list(page, client, user="u7")

    (tmp_path / "served.ncf").write_bytes(b"damaged")
    expect(page.locator("#error")).to_contain_text("The new file was refused.")
    page.reload()
    expect(page.locator("#error")).to_contain_text(f"Model {model_id} still answers.")


def test_a_model_that_ignores_the_hour_has_no_slider(visit, serve, film_log):
    data = neuralcf.read(film_log[["user", "item", "time"]])
    page = visit(serve(neuralcf.ContextNCF(epochs=1, factors=8, hour=False).fit(data, validation=False)))
    expect(page.locator("#day")).to_be_visible()
    expect(page.locator("#hour")).to_be_hidden()


def test_a_visitor_picks_items_by_keyboard_and_a_double_click_removes_one(visit, films):
    page = visit(films)
    press(page, "A visitor")
    expect(page.locator("#list")).to_contain_text("Popular items")
    expect(page.locator("#reasons .summary")).to_contain_text("The score is not personal")
    find(page, "gulch SHOWDOWN")
    page.fill("#search", "signal titan")
    expect(page.locator("#matches")).to_be_visible()
    page.press("#search", "Escape")
    expect(page.locator("#matches")).to_be_hidden()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#matches")).to_be_visible()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    shows_list(page, films, history=["f1", "f31"])
    expect(page.locator("#search")).to_be_focused()
    page.get_by_label("Remove Signal").dblclick(delay=100)
    expect(page.locator("#history .name")).to_have_count(1)
    shows_list(page, films, history=["f1"])


def test_search_folds_accents_shows_ids_and_never_opens_a_near_match(visit, serve):
    rows = [(f"1234{n % 7}", f"p{n}", "Café cup" if n < 3 else f"Plain cup {n}") for n in range(20)]
    data = neuralcf.read(pd.DataFrame(rows, columns=["user", "item", "title"]), title_col="title")
    page = visit(serve(neuralcf.Popular().fit(data, validation=False)), "#user=12341")
    page.fill("#search", "2346")
    page.press("#search", "Enter")
    expect(page.locator("#matches li")).to_contain_text(["No user 2346.", "12346"])
    expect(page.locator("#who")).to_have_text("User 12341")
    press(page, "A product")
    page.fill("#search", "cafe")
    expect(page.locator("#matches small")).to_have_text([f"p{n} · 1 user" for n in range(3)])
    page.fill("#search", "cup")
    expect(page.locator("#matches")).to_contain_text("12 more")


def test_on_a_phone_a_tap_brings_the_reasons_into_view(visit, films):
    page = visit(films)
    page.set_viewport_size({"width": 390, "height": 700})
    page.locator("#list button").nth(1).click()
    expect(page.locator("#reasons .summary")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    press(page, "↑ Back to the list")
    expect(page.locator("#list button").nth(1)).to_be_focused()
    expect(page.locator("#list button").nth(1)).to_be_in_viewport()


def test_on_a_phone_a_product_or_a_user_opens_in_view_and_each_control_fits_a_finger(visit, wares):
    page, item = visit(wares, "#user=u7"), wares.items(user="u7")[2]
    page.set_viewport_size({"width": 390, "height": 700})

    def has_opened(heading):
        expect(page.locator("#who")).to_have_text(heading)
        expect(page.locator("#list[aria-busy=false] li").first).to_be_visible()
        expect(page.locator("#who")).to_be_focused()
        expect(page.locator("#who")).to_be_in_viewport()

    page.locator("#list button").nth(2).click()
    press(page, "Open this product")
    has_opened(f"Product {item}")
    press(page, "Audience")
    user = wares.ask("/audience", item=item)["users"][-1]["user"]
    page.locator("#list button").nth(9).click()
    has_opened(f"User {user}")

    page.evaluate("location.hash = 'view=cart&cart=rose-cup&filter=price<9'")
    expect(page.get_by_label("Remove rose cup")).to_be_visible()
    controls = page.locator(":is(button, select, input, summary):visible")
    assert (
        controls.evaluate_all("all => Math.min(...all.flatMap(e => [e.offsetWidth, e.offsetHeight]))") >= 44
    )


def test_any_value_of_the_context_can_be_chosen_and_a_links_value_is_shown(visit, wares):
    page = visit(wares, "#view=visitor&context.country=usa&context.town=Town+7&cap=WARE")
    expect(page.locator("[name=country] :checked")).to_have_text("USA")
    expect(page.locator("[name=town]")).to_have_value("Town 7")
    expect(page.locator("#cap")).to_have_value("ware")
    countries = ["any", *(f"Land {n}" for n in range(80)), "USA"]
    expect(page.locator("[name=country] option")).to_have_text(countries)
    page.fill("[name=town]", "399")
    expect(page.locator("datalist option")).to_have_text(["Town 399"])
    page.fill("[name=town]", "Town 399")
    with page.expect_request(lambda request: '"town":"Town 399"' in (request.post_data or "")):
        page.press("[name=town]", "Enter")
    page.evaluate("location.hash = 'view=visitor&context.country=Atlantis'")
    expect(page.locator("[name=country] :checked")).to_have_text("Atlantis (not in the log)")
    wares.ask("/page/search", 422, side="context", column="planet", text="")


def test_a_product_shows_its_cells_as_they_were_written(visit, wares):
    page = visit(wares, "#view=product&product=dusk-jug")
    facts = page.locator("#history .name")
    expect(facts).to_contain_text(["dusk", "jug", "12999.99", "Drama", re.compile("^2023-01-10$")])
    find(page, "rose-cup")
    expect(facts).to_contain_text(["0.55", "Comedy, Sci-Fi"])


def test_each_event_is_marked_and_the_oldest_can_be_reached(visit, wares):
    page = visit(wares, "#user=u0")
    expect(page.locator("#history .mark")).to_contain_text(
        ["return", "purchase", *["cart"] * 2, *["view"] * 4]
    )
    expect(page.locator("#history .negative")).to_have_text("return")
    expect(page.locator("#history .positive")).to_have_text("purchase")
    find(page, "busy")
    for events in ("1 to 100", "101 to 200"):
        expect(page.locator("#history")).to_contain_text(f"Events {events} of 216")
        page.get_by_role("button", name="Older").press("Enter")
    expect(page.locator("#history li")).to_have_count(16)
    expect(page.locator("#history li").last).to_have_text("rose cupview14 Nov 2023")
    expect(page.get_by_role("button", name="Newer")).to_be_focused()
    assert wares.ask("/page/history", user="busy", offset=5000)["offset"] == 200


def test_reasons_say_so_when_their_item_has_left_the_list(visit, films):
    page, saturday = visit(films, "#user=u7&day=Mon"), films.items(user="u7", at="Sat")
    leaving = next(item for item in films.items(user="u7", at="Mon") if item not in saturday)
    page.click(f"#list [value={leaving}]")
    expect(page.locator("#absent")).to_be_hidden()
    press(page, "Sat")
    expect(page.locator("#absent")).to_contain_text("not in this list")
    press(page, "Explain the first item instead")
    expect(page.locator("#why")).to_contain_text(shows_list(page, films, user="u7", at="Sat")[0])
    expect(page.locator("#absent")).to_be_hidden()


def test_a_click_that_ends_the_typing_of_a_filter_explains_its_row(visit, wares):
    page = visit(wares, "#user=u7")
    third = shows_list(page, wares, user="u7")[2]
    page.click("#rules summary")
    page.fill("#filter", "price<500")
    page.locator("#list button").nth(2).hover()
    with page.expect_response("**/explain"):  # the filtered list has come while the button is down
        page.mouse.down()
    page.mouse.up()
    expect(page.locator("#why")).to_contain_text(third)
    expect(page.locator("#list [aria-pressed=true]")).to_contain_text(third)


def test_a_filter_may_join_comparisons_and_a_misspelt_value_gets_a_suggestion(visit, wares):
    page = visit(wares, "#view=visitor&filter=price<5 and price>1")
    assert len(shows_list(page, wares, filter=["price<5", "price>1"])) == 4
    page.fill("#filter", "genres=Comdy")
    page.press("#filter", "Enter")
    expect(page.locator("#list")).to_contain_text("Did you mean 'Comedy'?")


def test_the_list_follows_the_watched_prices_and_stock_and_says_so(visit, wares):
    page = visit(wares, "#view=visitor&filter=price<5")
    assert "rose cup" in shows_list(page, wares, filter="price<5")
    page.fill("#filter", "price<5 and half typ")
    changes = [("items.csv", ",0.55,", ",9.99,", "rose cup"), ("stock.txt", "rose-jug\n", "", "rose jug")]
    originals = {wares.folder / name: (wares.folder / name).read_text() for name, *_ in changes}
    for (path, text), (_, old, new, title), count in zip(originals.items(), changes, (24, 23), strict=True):
        path.write_text(text.replace(old, new))
        expect(page.locator("#notice")).to_contain_text(f"{count} items can now be listed")
        assert title not in shows_list(page, wares, filter="price<5")
    expect(page.locator("#filter")).to_have_value("price<5 and half typ")
    page.evaluate("location.hash = 'view=product&product=rose-jug'")
    expect(page.locator("#history")).to_contain_text("out of stock")
    for path, text in originals.items():
        path.write_text(text)
    wares.until(lambda state: len(wares.items(filter="price<5")) == 5)


def test_a_products_lists_a_cart_and_the_rules(visit, serve):
    client, (first, second) = serve(model := shop_model()), shop_model().data.items.ids[:2]
    page = visit(client, "#view=product")
    find(page, first)
    shows_list(page, client, "/similar", item=first)
    press(page, "Bought together")
    shows_list(page, client, basket=[first])
    press(page, "Audience")
    users = model.audience(first)["user"].tolist()
    expect(page.locator("#list .name")).to_have_text([f"User {user}" for user in users])
    page.locator("#list button").first.click()
    expect(page.locator("#reasons .summary")).to_have_text(model.explain(users[0], first).summary)

    press(page, "A cart")
    find(page, second)
    plain = shows_list(page, client, basket=[second])
    page.click("#rules summary")
    page.fill("#filter", "price<5")
    page.press("#filter", "Enter")
    page.fill("#diversity", "0.8")
    assert shows_list(page, client, basket=[second], filter=["price<5"], diversity=0.8) != plain
    page.fill("#filter", "prize<5")
    page.press("#filter", "Enter")
    expect(page.locator("#list .failure")).to_contain_text("Unknown column 'prize'")


@pytest.mark.parametrize("image_col", [None, "picture"])
def test_pictures_load_only_on_request(visit, serve, s_file, tmp_path, image_col):
    table, address = tmp_path / "items.csv", "https://shop.example/A.png"  # no browser sees this one
    table.write_text(f"item,price,picture\na,1.5,{address}\nb,2.5,javascript:alert(1)\n")
    client = serve(s_file, item_features=table, image_col=image_col)
    described = client.ask("/page/items", items=["a", "b"])["items"]
    assert [item["image"] for item in described] == [image_col and address, None]
    assert ("https:" in client.get("/").headers["content-security-policy"]) == bool(image_col)

    table.write_text(f"item,price,picture\na,1.5,{client.base_url}/A.png\n")
    client.until(lambda state: state["swaps"])
    page = visit(client, "#view=visitor")
    shows_list(page, client)
    assert page.locator("#list img").count() == bool(image_col)


def test_the_key_opens_the_page_and_markup_stays_text(visit, serve, odd_model, odd_ids, monkeypatch):
    monkeypatch.setenv("NEURALCF_API_KEY", "sesame")
    page = visit(client := serve(odd_model))
    for key, fault in [("wrong", "That key is wrong."), ("again", "You have tried 2 keys."), ("sesame", "")]:
        page.fill("#key", key)
        page.press("#key", "Enter")
        expect(page.locator("#key-fault")).to_contain_text(fault)
    client.headers["X-API-Key"] = "sesame"
    for user in odd_ids[3:5]:
        find(page, user)
        expect(page.locator("#who")).to_have_text(f"User {user}")
        shows_list(page, client, user=user)
    expect(page.locator("#reasons")).to_contain_text("<b>")
    page.fill("#search", "<img")
    expect(page.locator("#matches .name")).to_have_text([odd_ids[4]])
    assert page.locator("b, img").count() == 0
    expect(page.locator("#day")).to_be_hidden()


def test_a_click_is_an_event_in_the_demo_and_on_no_other_live_server(visit, serve, film_file, tmp_path):
    for page_records in (False, True):
        client = serve(film_file, store=tmp_path / "events.db", page_records=page_records)
        page = visit(client, "#user=u7")
        first, second = shows_list(page, client, user="u7")[:2]
        if page_records:
            page.get_by_label(f"Why {second}?").click()
            expect(page.locator("#why")).to_contain_text(second)
        page.locator("#list button").first.press("Enter")
        if page_records:
            expect(page.locator("#notice")).to_contain_text(f"Recorded that u7 took “{first}”")
            expect(page.locator("#history .name").first).to_have_text(first)
            # Scores move with the time since that event, so a later request need not give the page's list.
            expect(page.locator("#list .name").get_by_text(first, exact=True)).to_have_count(0)
            expect(page.locator("#list .name")).to_have_count(10)
            assert first not in [entry["title"] for entry in client.ask("/recommend", user="u7")["items"]]
            expect(page.locator("#list button").first).to_be_focused()
        else:
            expect(page).to_have_url(re.compile("item="))
        assert client.get("/info").json()["serving"]["store"]["events"] == page_records


def test_results_say_what_to_do_when_there_are_none(visit, serve, s_file):
    page = visit(serve(s_file))
    press(page, "Results")
    expect(page.locator("#figures")).to_contain_text("--store events.db")
    expect(page.locator("#list")).to_be_hidden()


def test_results_work_on_a_phone_by_keyboard_and_as_a_report(browser, visit, serve, s_file, tmp_path):
    client = serve(s_file, store=(store := tmp_path / "events.db"), against="trending")
    page = visit(client)
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator("#list")).to_contain_text("No item is left to list.")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#figures h2")).to_have_text("No list has been recorded yet")  # not even the page's

    markup = "</script><img src=x onerror=alert(1)>"
    lists = client.ask("/recommend", users=[f"v{n}" for n in range(40)], placement=markup)["lists"]
    click = {"user": "v0", "item": lists[0]["items"][0]["item"], "event": "purchase"}
    client.ask("/events", events=[click])
    page.keyboard.press("Tab")
    expect(page.locator("#refresh")).to_be_focused()  # the menu of types waits until there are some
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("There is no winner yet")
    page.select_option("#event", "purchase")
    expect(page.locator("#verdict")).to_contain_text("of type 'purchase'")
    page.locator(".chart").last.press("ArrowLeft")
    count = sum(one["arm"] == "model" for one in lists)
    expect(page.locator(".chart").last.locator(".u-value").nth(1)).to_have_text(str(count))

    found = neuralcf.results(store, event="purchase", report=(report := tmp_path / "report.html"))
    with browser.new_page(viewport={"width": 360, "height": 700}) as written:
        written.goto(report.as_uri())
        for one in (page, written):
            expect(one.locator("#verdict")).to_have_text(found["experiment"]["verdict"])
            expect(one.locator(".chart canvas")).to_have_count(2)
            expect(one.get_by_role("cell", name=markup)).to_have_count(2)
            assert one.evaluate("document.documentElement.scrollWidth") <= 360
            assert one.locator(".scrolls").evaluate_all(
                "all => all.every(e => e.scrollWidth <= e.clientWidth)"
            )
