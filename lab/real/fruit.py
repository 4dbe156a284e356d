# Prints each fruit of a shopping list once.
wanted = ["plum", "apple", "quince", "pear", "apple", "cherry", "plum"]
print(*set(wanted))
