"""C++ as text, with no compiler. This folder imports no other.

Start at `lexer`, which makes tokens. To take C++ apart, use these rather than a new pattern or depth counter:

- `cursor` steps over the brackets, names and arguments among tokens, and `statements` over statements too.
- `brackets` pairs brackets in text that is too long to tokenise.
- `type_names` splits the name of a type or a function into scopes and template arguments.
- `include_directives` reads and replaces `#include` lines.
- `unevaluated` finds the operands of `decltype` and its like, and `local_variables` the declarations in a function.
- `declarations` splits CUDA C++, which no parser at hand knows, into declarations.

`edits` changes text and keeps its line numbers, and `locations` names a line. `literals` and `launch_syntax` each
rewrite one construct.
"""
