"""The learners, one to a file. `learning.off_policy` and `learning.on_policy` say what each kind must provide."""
