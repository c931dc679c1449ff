from pkgutil import resolve_name

from gateway.fronts import catalog


def test_every_function_that_is_loaded_late_exists():
    used = [function for each in catalog.ENDPOINTS for function in (each.handle, each.error_body)]
    places = {each.args[0] for each in (*used, *vars(catalog).values()) if getattr(each, "func", None) is catalog._call}
    assert "gateway.fronts.messages.endpoints:models" in places
    assert all(callable(resolve_name(place)) for place in places)
