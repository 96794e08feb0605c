// Loads the texts of PTX that make up one cubin: links their names, and allocates and initialises their variables.
// A function's body is only skipped here. `decoder.h` reads it when it is first called.
#pragma once

#include <deque>

#include "memory.h"
#include "program.h"

// The addresses in a block's shared memory at which the variables, and the memory that the launch asks for, begin.
constexpr Word STATIC_SHARED_START = 1024, DYNAMIC_SHARED_START = 1 << 20;

// A variable, parameter or register, as in `.align 8 .b8 name[16] = {1, 2}`.
struct Declaration {
    Type type;
    Word alignment = 0, size = 0;
    Token name;
    const Token* initialiser = nullptr;

    // Reads what comes between the state space and the name.
    static Declaration read_type(Cursor& cursor) {
        Declaration declared;
        bool describes_pointee = false;
        while (cursor.peek().starts_with('.')) {
            Token word = cursor.next().substr(1);
            if (auto type = type_named(word)) declared.type = *type;
            else if (word == "align" && describes_pointee) cursor.next();
            else if (word == "align") declared.alignment = Literal::read(cursor).bits;
            else if (word == "ptr") describes_pointee = true;
            else if (word == "attribute") cursor.skip_past(")");
            else if (!describes_pointee) throw Unsupported{"a declaration with ." + std::string(word)};
        }
        declared.alignment = std::max({declared.alignment, declared.type.size(), Word(1)});
        return declared;
    }

    // Reads a name with its dimensions and initialiser. An array with neither has the size 0.
    void read_name(Cursor& cursor) {
        name = cursor.next(), size = type.size(), initialiser = nullptr;
        for (; cursor.take("["); cursor.expect("]")) size *= cursor.peek() == "]" ? 0 : Literal::read(cursor).bits;
        if (!cursor.take("=")) return;
        initialiser = cursor.at;
        while (cursor.peek() != ";") cursor.next();
        if (!size) size = type.size() * (1 + std::count(initialiser, cursor.at, ","));
    }
};

struct Module {
    std::deque<Unit> units;
    std::deque<Function> functions;
    Scope exported;
    std::vector<Word> variables;
    Word static_shared_size = 0;
    Word code_start;  // Modules differ in this, so that one cannot call through another's vtable.

    Module() {
        static Word count = 0;
        code_start = CODE_START + count++ * WINDOW_SIZE;
    }
    Module(const Module&) = delete;
    ~Module() {
        for (Word address : variables) memory.release(*memory.find(address));
    }

    void add(std::string text, bool may_contract) {
        Unit& unit = units.emplace_back(std::move(text));
        unit.tokens = tokens_of(unit.text), unit.may_contract = may_contract;
        for (Cursor cursor{unit.tokens.data()}; !cursor.peek().empty();) read_definition(unit, cursor);
    }

    // Initialisers may name what a later unit defines, so they wait until all have been added.
    void link() {
        for (auto& [unit, declared, address] : uninitialised_) initialise(*unit, declared, address);
        uninitialised_.clear();
    }

    const Symbol* find(const Unit& unit, Token name) const {
        for (const Scope* scope : {&unit.symbols, &exported})
            if (auto entry = scope->find(name); entry != scope->end()) return &entry->second;
        return nullptr;
    }

    // The driver also finds what has internal linkage.
    const Symbol* find(Token name) const {
        if (auto entry = exported.find(name); entry != exported.end()) return &entry->second;
        for (const Unit& unit : units)
            if (const Symbol* symbol = find(unit, name)) return symbol;
        return nullptr;
    }

    Function* function_at(Word address) {
        Word offset = address - code_start;
        return offset % CODE_STEP == 0 && offset / CODE_STEP < functions.size() ? &functions[offset / CODE_STEP]
                                                                                : nullptr;
    }

    // Gives storage to a variable in the .global, .const or .shared space. `link` writes its initial value.
    Symbol define_variable(Unit& unit, Token space, const Declaration& declared) {
        if (space == ".shared") {
            if (!declared.size) return {Symbol::SHARED, DYNAMIC_SHARED_START};
            Word offset = rounded_up(static_shared_size, declared.alignment);
            static_shared_size = offset + declared.size;
            return {Symbol::SHARED, STATIC_SHARED_START + offset, declared.size};
        }
        Allocation& storage =
            memory.allocate(Allocation::VARIABLE, std::max(declared.size, Word(1)), declared.alignment);
        memset(storage.bytes, 0, storage.size);
        variables.push_back(storage.start);
        if (declared.initialiser) uninitialised_.push_back({&unit, declared, storage.start});
        return {Symbol::GLOBAL, storage.start, declared.size};
    }

private:
    static constexpr Word CODE_STEP = 16;
    std::vector<std::tuple<Unit*, Declaration, Word>> uninitialised_;

    void read_definition(Unit& unit, Cursor& cursor) {
        bool is_extern = cursor.take(".extern"), is_weak = cursor.take(".weak") || cursor.take(".common");
        bool is_exported = cursor.take(".visible") || is_weak;
        auto define = [&](Token name, Symbol symbol) {
            Scope& scope = is_exported ? exported : unit.symbols;
            symbol.is_weak = is_weak;
            if (auto [entry, is_new] = scope.emplace(name, symbol); !is_new && entry->second.is_weak && !is_weak)
                entry->second = symbol;
        };
        Token directive = cursor.next();
        if (directive == ".entry" || directive == ".func") {
            if (Function* function = read_function(unit, cursor, directive == ".entry"))
                define(function->name,
                       {Symbol::FUNCTION, code_start + CODE_STEP * (functions.size() - 1), 0, function});
        } else if (directive == ".global" || directive == ".const" || directive == ".shared") {
            Declaration declared = Declaration::read_type(cursor);
            do {
                declared.read_name(cursor);
                if (!is_extern || (directive == ".shared" && !declared.size))
                    define(declared.name, define_variable(unit, directive, declared));
            } while (cursor.take(","));
            cursor.expect(";");
        } else if (directive == ".section") {  // This is debug information.
            cursor.skip_past("{");
            cursor.skip_block();
        } else if (directive == ".pragma") {
            cursor.skip_past(";");
        } else if (directive != ";") {
            throw Unsupported{"the directive " + std::string(directive)};
        }
    }

    // Gives null for a declaration without a body.
    Function* read_function(Unit& unit, Cursor& cursor, bool is_kernel) {
        auto skip_list = [&]() -> const Token* {
            if (!cursor.take("(")) return nullptr;
            const Token* start = cursor.at;
            cursor.skip_past(")");
            return start;
        };
        const Token* results = skip_list();
        Token name = cursor.next();
        const Token* parameters = skip_list();
        while (!cursor.take("{")) {
            if (cursor.take(".pragma")) cursor.skip_past(";");
            else if (cursor.peek().find("cluster") != Token::npos) throw Unsupported{"clusters"};
            else if (cursor.next() == ";") return nullptr;
        }
        const Token* body = cursor.at;
        cursor.skip_block();
        return &functions.emplace_back(this, &unit, name, is_kernel, results, parameters, body);
    }

    // Reads `name + 8` or `generic(name) + 8`.
    Word read_address(const Unit& unit, Cursor& cursor) const {
        bool is_generic = cursor.peek() == "generic" && cursor.at[1] == "(";
        cursor.at += 2 * is_generic;
        Token name = cursor.next();
        if (is_generic) cursor.expect(")");
        const Symbol* symbol = find(unit, name);
        if (!symbol) throw Unsupported{"the address of " + std::string(name) + ", which no PTX defines"};
        return symbol->value + (is_generic && symbol->kind == Symbol::SHARED ? SHARED_WINDOW : 0) + read_offset(cursor);
    }

    void initialise(const Unit& unit, const Declaration& declared, Word address) const {
        Allocation& storage = *memory.find(address);
        for (Cursor cursor{declared.initialiser}; cursor.peek() != ";";) {
            if (cursor.take("{") || cursor.take("}") || cursor.take(",")) continue;
            Word value =
                Literal::starts_at(cursor) ? Literal::read(cursor).as(declared.type) : read_address(unit, cursor);
            if (cursor.take("(")) {  // `0xFF00(name)` is one byte of an address.
                value = (read_address(unit, cursor) & value) >> std::countr_zero(value);
                cursor.expect(")");
            }
            if (!storage.holds(address, declared.type.size()))
                throw Unsupported{"the initialiser of " + std::string(declared.name)};
            memcpy(storage.at(address), &value, declared.type.size());
            address += declared.type.size();
        }
    }
};
