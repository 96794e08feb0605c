// Turns the text of a function into instructions, each with its handler and the registers of its operands.
//
// An instruction that no family knows becomes one that reports itself as unsupported, so it matters only if it runs.
#pragma once

#include "accesses.h"
#include "comparisons.h"
#include "contraction.h"
#include "control.h"
#include "conversions.h"
#include "warps.h"

class Decoder {
public:
    explicit Decoder(Function& function) : function_(function), cursor_{function.body_source} {}

    void run() {
        function_.initial_registers.assign(FIRST_FREE_REGISTER, 0);
        function_.initial_registers[ALWAYS] = 1;
        scopes_.emplace_back();
        function_.results = read_parameters(function_.results_source);
        function_.parameters = read_parameters(function_.parameters_source);
        while (!scopes_.empty()) read_statement();
        function_.code.push_back({.run = return_to_caller, .source = cursor_.at - 1});
        function_.module->link();
    }

private:
    // What is declared between a pair of braces. Labels have scopes too, and may be used before they are defined.
    struct Braces {
        Scope names, register_ranges;
        std::unordered_map<Token, size_t> labels;
        std::vector<std::pair<size_t, Token>> branches;
        Word parameters_end = 0;
    };

    Function& function_;
    Cursor cursor_;
    std::vector<Braces> scopes_;
    std::unordered_map<Token, std::vector<Token>> branch_tables_;
    Contraction contraction_;

    Parameter declare_parameter(const Declaration& declared) {
        Word offset = rounded_up(scopes_.back().parameters_end, declared.alignment);
        scopes_.back().parameters_end = offset + declared.size;
        function_.parameters_size = std::max(function_.parameters_size, offset + declared.size);
        scopes_.back().names[declared.name] = {Symbol::PARAMETER, offset, declared.size};
        return {offset, declared.size};
    }

    std::vector<Parameter> read_parameters(const Token* source) {
        std::vector<Parameter> parameters;
        for (Cursor cursor{source}; source && !cursor.take(")"); cursor.take(",")) {
            cursor.expect(".param");
            Declaration declared = Declaration::read_type(cursor);
            declared.read_name(cursor);
            if (!declared.size) declared.size = 4096;  // This array has the variable arguments.
            parameters.push_back(declare_parameter(declared));
        }
        return parameters;
    }

    void read_declaration() {
        Token space = cursor_.next();
        Declaration declared = Declaration::read_type(cursor_);
        Braces& scope = scopes_.back();
        do {
            declared.read_name(cursor_);
            if (space == ".reg") {
                bool is_range = cursor_.take("<");
                Word count = is_range ? Literal::read(cursor_).bits : 1, first = function_.initial_registers.size();
                if (is_range) cursor_.expect(">");
                (is_range ? scope.register_ranges : scope.names)[declared.name] = {Symbol::REGISTER, first, count};
                function_.initial_registers.resize(first + count, POISON_WORD);
            } else if (space == ".param") {
                declare_parameter(declared);
            } else if (space == ".local") {
                Word offset = rounded_up(function_.locals_size, declared.alignment);
                function_.locals_size = offset + declared.size;
                function_.locals_alignment = std::max(function_.locals_alignment, declared.alignment);
                scope.names[declared.name] = {Symbol::LOCAL, offset, declared.size};
            } else if (space == ".shared" || space == ".global" || space == ".const") {
                scope.names[declared.name] = function_.module->define_variable(*function_.unit, space, declared);
            } else {
                throw Unsupported{"the directive " + std::string(space)};
            }
        } while (cursor_.take(","));
        cursor_.expect(";");
    }

    void read_label() {
        Token name = cursor_.next();
        cursor_.expect(":");
        if (cursor_.take(".callprototype") || cursor_.take(".calltargets")) return cursor_.skip_past(";");
        if (cursor_.take(".branchtargets")) {
            do branch_tables_[name].push_back(cursor_.next());
            while (cursor_.take(","));
            return;
        }
        scopes_.back().labels[name] = function_.code.size();
        // Line information puts labels of this kind inside basic blocks.
        if (!name.starts_with("$L__tmp")) contraction_.end_basic_block();
    }

    void close_scope() {
        Braces closed = std::move(scopes_.back());
        scopes_.pop_back();
        for (auto [index, name] : closed.branches) {
            if (auto label = closed.labels.find(name); label != closed.labels.end())
                function_.code[index].immediate = label->second - index;
            else if (scopes_.empty()) throw Unsupported{"a branch to " + std::string(name)};
            else scopes_.back().branches.emplace_back(index, name);
        }
    }

    void read_statement() {
        if (cursor_.take(";")) return;
        if (cursor_.take("{")) scopes_.push_back({.parameters_end = scopes_.back().parameters_end});
        else if (cursor_.take("}")) close_scope();
        else if (cursor_.take(".pragma")) cursor_.skip_past(";");
        else if (cursor_.peek().starts_with('.')) read_declaration();
        else if (cursor_.at[1] == ":") read_label();
        else read_instruction();
    }

    std::optional<Symbol> look_up(Token name) const {
        Token stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
        Word number = stem.size() < name.size() ? strtoull(name.data() + stem.size(), nullptr, 10) : ~Word(0);
        for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
            if (auto range = scope->register_ranges.find(stem);
                range != scope->register_ranges.end() && number < range->second.size)
                return Symbol{Symbol::REGISTER, range->second.value + number};
            if (auto entry = scope->names.find(name); entry != scope->names.end()) return entry->second;
        }
        if (name == "_") return Symbol{Symbol::REGISTER, DISCARD};
        const Symbol* symbol = function_.module->find(*function_.unit, name);
        return symbol ? std::optional(*symbol) : std::nullopt;
    }

    Operand read_operand(Statement& s) {
        Operand operand;
        if (cursor_.take("[")) {
            operand = read_operand(s);
            cursor_.expect("]");
            return operand;
        }
        if (cursor_.peek() == "{" || cursor_.peek() == "(") {
            operand.kind = Operand::LIST;
            for (Token end = cursor_.next() == "{" ? "}" : ")"; !cursor_.take(end); cursor_.take(","))
                operand.elements.push_back(read_operand(s));
            return operand;
        }
        operand.is_negated = cursor_.take("!");
        if (Literal::starts_at(cursor_)) {
            operand.kind = Operand::LITERAL, operand.literal = Literal::read(cursor_);
            operand.literal.bits += read_offset(cursor_);
            if (operand.is_negated) operand.literal.bits = !operand.literal.bits;
            return operand;
        }
        if (cursor_.peek() == ";") s.unsupported();
        operand.name = cursor_.next();
        if (auto symbol = look_up(operand.name))
            operand.kind = symbol->kind == Symbol::REGISTER ? Operand::REGISTER : Operand::SYMBOL,
            operand.symbol = *symbol;
        else if (auto special = special_register(s, operand.name))
            operand.kind = Operand::REGISTER, operand.symbol.value = *special;
        operand.offset = read_offset(cursor_);
        if (cursor_.take("|")) return {.kind = Operand::LIST, .elements = {operand, read_operand(s)}};
        return operand;
    }

    void read_parts(Statement& s) {
        if (cursor_.take("@")) {
            s.instruction.guard_is_negated = cursor_.take("!");
            s.instruction.guard = s.register_of(read_operand(s), {});
        }
        s.instruction.source = cursor_.at;
        do {
            for (Token rest = cursor_.next(); !rest.empty();) {
                Token part = rest.substr(0, rest.find('.'));
                if (s.opcode.empty()) s.opcode = part;
                else if (!part.empty()) s.modifiers.push_back(part);
                rest.remove_prefix(std::min(part.size() + 1, rest.size()));
            }
        } while (cursor_.peek().starts_with('.'));
        s.take_types();
        if (cursor_.peek() != ";") do
                s.operands.push_back(read_operand(s));
            while (cursor_.take(","));
        cursor_.expect(";");
    }

    static Handler handler_of(Statement& s) {
        for (auto family :
             {decode_access, decode_move, decode_control, decode_comparison, decode_conversion, decode_collective})
            if (Handler handler = family(s)) return handler;
        if (s.instruction.type.is_float()) return decode_float_arithmetic(s);
        Handler handler = decode_integer_arithmetic(s);
        return handler ? handler : decode_bits(s);
    }

    void emit_branch(Instruction instruction, Token label) {
        scopes_.back().branches.emplace_back(function_.code.size(), label);
        function_.code.push_back(instruction);
        contraction_.end_basic_block();
    }

    void emit(Statement& s) {
        if (s.opcode == "bra") return emit_branch(s.instruction, s.operand(0).name);
        if (s.opcode != "brx") return function_.code.push_back(s.instruction);
        const std::vector<Token>& labels = branch_tables_[s.operand(1).name];
        if (!(s.instruction.immediate = labels.size()) || s.instruction.guard != ALWAYS) s.unsupported();
        function_.code.push_back(s.instruction);
        for (Token label : labels) emit_branch({.run = branch, .source = s.instruction.source}, label);
    }

    void read_instruction() {
        Statement s{function_, {.source = cursor_.at}};
        try {
            read_parts(s);
            bool may_contract = Contraction::is_allowed(s);
            if (!(s.instruction.run = handler_of(s)) || !s.modifiers.empty()) s.unsupported();
            contraction_.visit(s, may_contract);
            emit(s);
        } catch (const Unsupported&) {
            cursor_.at = s.instruction.source;
            cursor_.skip_past(";");
            s.instruction.run = [](const Instruction& i, Word*, Thread&) {
                throw Unsupported{"the instruction " + i.text()};
            };
            function_.code.push_back(s.instruction);
        }
    }
};

inline void decode(Function& function) {
    if (!function.code.empty()) return;
    Function decoded = function;  // If this fails, the function stays as it was.
    Decoder(decoded).run();
    function = std::move(decoded);
}
