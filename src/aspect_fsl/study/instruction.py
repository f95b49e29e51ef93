"""What participants read first. Both the command and the overview set it."""

import json

from aspect_fsl.data.answer_store import AnswerStore


def apply_flag(store: AnswerStore, flag: str | None) -> str | None:
    """Take `--instruction` if it has changed, so that repeating a command undoes no edit.

    Returns what the user should be told, if anything.
    """
    settings = store.settings
    stored, before = settings.get("instruction"), settings.get("instruction_flag")
    # A file that has an instruction but no note of the flag does not say where it came from.
    is_unknown = stored is not None and "instruction_flag" not in settings
    if flag is None:
        if stored is None:
            store.put("instruction_flag", None)
        return None
    if is_unknown or flag == before:
        store.put("instruction_flag", flag)
        if flag == stored:
            return None
        return (
            f"{store.path} keeps its instruction, which may have been edited in the overview. "
            "Change it there, or give another --instruction."
        )
    store.put("instruction", flag)
    store.put("instruction_flag", flag)
    if stored and stored not in (flag, before):
        return f"--instruction replaces the one that was saved in the overview: {stored}"
    return None


def save(store: AnswerStore, text: str, replaces: str | None = None) -> str:
    """Store the text, unless the instruction is no longer the one it `replaces`. Returns what stands."""
    with store.transaction() as connection:
        connection.execute("BEGIN IMMEDIATE")
        row = connection.execute("SELECT value FROM settings WHERE key = 'instruction'").fetchone()
        stored: str = json.loads(row[0]) if row else ""
        if replaces not in (None, stored):
            return stored
        statement = "INSERT OR REPLACE INTO settings VALUES ('instruction', ?)"
        connection.execute(statement, [json.dumps(text)])
    return text
