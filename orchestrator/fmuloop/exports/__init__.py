"""Controllers, plants and whole systems, for other tools. `fmuloop.export` is the public function."""
