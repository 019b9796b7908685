"""Tables as people save them. `loading` finds the cells, and `columns`, `numbers` and `times` read them."""
