# Logs which job it starts.
class Job:
    def __init__(self, name):
        self.name = name


print("starting", Job("backup"))
