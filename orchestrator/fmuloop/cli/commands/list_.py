def list_() -> None:
    """List the shipped studies and the library's plants."""
    from fmuloop.cli.tables import show_table
    from fmuloop.description.loading import read_document, shipped_experiments
    from fmuloop.toolchain.library import FAMILIES

    documents = {name: read_document(path) for name, path in shipped_experiments().items()}
    commands = {
        name: next((key for key in ("sweep", "tune", "bode") if key in each), "run")
        for name, each in documents.items()
    }
    rows = ([name, commands[name], each.get("title", "")] for name, each in documents.items())
    show_table("Studies", ["name", "command", "title"], rows)
    plants = ([name, ", ".join(family.levels), family.description] for name, family in FAMILIES.items())
    show_table("Plants", ["model", "fidelity", "description"], plants)
