"""What `data.format: nonmem` implies for the rest of a config."""

from hode.core.config.document import Document, Key
from hode.core.config.schema import Config


def with_nonmem_defaults(document: Document, config: Config) -> Config:
    """Return the config with the columns `ID` and `TIME`, and `DV` for a lone observed quantity.

    It also checks that other formats have none of NONMEM's keys.
    """
    data, model = config.data, config.model
    if not data.format:
        doses = enumerate(model.doses if model else ())
        keys: list[Key] = [("model", "doses", k, "compartment") for k, x in doses if x.compartment]
        keys += [("data", "run_in")] if data.run_in else []
        if keys:
            raise document.error(keys[0], "it needs data.format: nonmem")
        return config
    if model is None:
        raise document.error(("data", "format"), "its doses need the equations under model")
    lone = dict.fromkeys(model.observed, "DV") if len(model.observed) == 1 and not data.long else {}
    time = data.time if document.data["data"].get("time") else "TIME"
    implied = {"experiment": data.experiment or "ID", "time": time, "columns": lone | data.columns}
    return config.model_copy(update={"data": data.model_copy(update=implied)})
