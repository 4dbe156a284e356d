std = "lua54"
max_line_length = 120
color = false

-- A stub's functions have parameters and no bodies, and its classes exist only to be described.
files["lua/meta"] = { unused_args = false, ignore = { "241/[A-Z].*" } }
