import pytest

from core.errors import UsageError
from core.user_yaml import parse_override
from pipeline.recipes.recipe import load_recipe

CLEAN = "stages:\n  - language:\n      keep: [en, no]\n  - line_dedup: {max_occurrences: 3}\n  - minhash\n"


def from_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "recipe.yaml").write_bytes(text.encode(encoding))
    return load_recipe(tmp_path / "recipe.yaml")


def test_a_file_gets_the_stages_that_always_run(tmp_path):
    resolved = from_text(tmp_path, CLEAN).resolved()
    assert list(resolved) == ["read", "extract", "language", "line_dedup", "minhash", "tokenize"]
    assert sorted(resolved["language"]["keep"]) == ["en", "no"]
    assert resolved["line_dedup"]["max_occurrences"] == 3


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("\n", "\r\n\r\n"), "utf-8"),
        (
            CLEAN.replace("line_dedup", "Line-Dedup").replace("stages", "Stages").replace("keep", "KEEP"),
            "utf-8",
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert from_text(tmp_path, text, encoding).resolved() == from_text(tmp_path, CLEAN).resolved()


@pytest.mark.parametrize("name", ["llama3", "fineweb", "gpt3", "dclm", "indic"])
def test_the_saved_recipe_loads_to_the_same_settings(tmp_path, name):
    recipe = load_recipe(name)
    assert from_text(tmp_path, recipe.to_yaml().decode()).resolved() == recipe.resolved()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no list of stages"),
        ("stage: [minhash]", "Did you mean 'stages'"),
        ("stages: [minhsh]", "Did you mean 'minhash'"),
        ("stages: [minhash: {band: 3}]", "Did you mean 'bands'"),
        ("stages: [minhash: {bands: 0}]", r"minhash\.bands: .*greater than or equal to 1"),
        ("stages: [minhash: {bands: 2, bands: 3}]", "duplicate key"),
        ("stages: [minhash, minhash]", "twice"),
        ("stages: [gopher, extract]", "only 'url'"),
        ("stages: [mix, gopher]", "come last"),
        ("stages:\n- minhash:\n  bands: 3", "indented"),
        ("stages:\n\t- minhash", "line 2"),
        ("stages: " + "[" * 5000, "not valid YAML"),
        ("#" * 2**21, "over 1,048,576 characters"),
    ],
    ids=range(13),
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        from_text(tmp_path, text)


def test_set_takes_yaml_and_reaches_into_tables():
    flags = ["language.keep=[en,de]", "mix.shares.code=0.3", "mix.tokens=1e9", "gopher.min_words=null"]
    resolved = load_recipe("llama3", dict(map(parse_override, flags))).resolved()
    assert sorted(resolved["language"]["keep"]) == ["de", "en"]
    assert resolved["mix"]["shares"] == {"general": 0.5, "math": 0.25, "code": 0.3, "multilingual": 0.08}
    assert (resolved["mix"]["tokens"], resolved["gopher"]["min_words"]) == (10**9, None)


def test_only_and_skip_choose_among_the_recipes_stages():
    assert list(load_recipe(only=["pii", "url"]).settings) == ["read", "url", "extract", "pii", "tokenize"]
    assert list(load_recipe(only=["mix"], skip=["tokenize"]).settings) == ["read", "extract"]


def test_offline_trains_a_tokenizer_unless_one_is_named():
    assert load_recipe(offline=True).settings["tokenize"].tokenizer == "train"
    assert (
        load_recipe(overrides={"tokenize.tokenizer": "x"}, offline=True).settings["tokenize"].tokenizer == "x"
    )


def test_a_setting_adds_an_optional_stage_in_its_place():
    asked = {"decontaminate.action": "cut", "robots.tdm": True, "opt_out.noai": True}
    names = list(load_recipe("fineweb", asked).settings)
    assert names[:4] == ["read", "url", "opt_out", "extract"]
    assert names[-5:] == ["robots", "minhash", "pii", "decontaminate", "tokenize"]
    only = list(load_recipe("fineweb", {"decontaminate.action": "cut"}, only=["c4"]).settings)
    assert only == ["read", "extract", "c4", "decontaminate", "tokenize"]


@pytest.mark.parametrize(("recipe", "dedup"), [("llama3", "minhash"), ("dclm", "paragraph_dedup")])
def test_an_index_is_consulted_beside_the_dedups_and_not_after_later_corpus_wide_filters(recipe, dedup):
    names = list(load_recipe(recipe, has_index=True).settings)
    assert names[names.index("incremental_dedup") - 1] == dedup


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"recipe": "lama3"}, "Did you mean 'llama3'"),
        ({"recipe": "fineweb", "only": ["quality"]}, "no 'quality' stage"),
        ({"skip": ["extract"]}, "always run"),
        ({"overrides": {"gopher": 1}}, "a stage and its setting"),
        ({"overrides": {"minhash.bands.x": 1}}, "single value"),
        ({"overrides": {"mix.shares.maths": 1}}, "Did you mean 'math'"),
        ({"overrides": {"mix.shares.hin": 1}}, "Did you mean 'hi'"),
        ({"overrides": {"semantic_dedup.languages": "english"}}, "unknown language 'english'"),
        ({"overrides": {"mix.max_epochs": float("nan")}}, "finite"),
    ],
)
def test_a_mistake_in_the_call_is_named(call, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(**call)
