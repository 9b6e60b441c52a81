"""How a call becomes native work.

`call` is the text that a custom call carries. On the call's first run `cache` has a kernel turn
it into a `plan`, a list of steps over `tensor`s, which `compiled` lays out for the executor.
`arguments` states what each family of kernels takes.
"""
