"""Why is my Numba function slow?

inspection   compiles it again with source lines, and gathers what Numba and LLVM say
llvm_text    reads the optimised LLVM code: what each line of the source became
words        puts that in plain words
command      times it, and prints it all
"""
