"""How far a command has got: the steps that work reports, the model that adds them up, and its terminal views."""
