//! Appends expressions and statements to a naga function, and keeps its `Emit` ranges right.

use naga::{
    BinaryOperator, Block, Expression, Function, GlobalVariable, Handle, Literal, Range, Scalar,
    Span, Statement, Type,
};

pub(in crate::shader) type Value = Handle<Expression>;

#[derive(Default)]
pub(in crate::shader) struct Builder {
    /// Its body is the block that is being built.
    pub function: Function,
    /// The place in the source that new code is attributed to.
    pub span: Span,
}

impl Builder {
    /// Adds an expression that some statement defines, or that needs no evaluation.
    pub fn declare(&mut self, expression: Expression) -> Value {
        self.function.expressions.append(expression, self.span)
    }

    /// Evaluates `expression` at the end of the current block.
    pub fn value(&mut self, expression: Expression) -> Value {
        let needs_emit = !expression.needs_pre_emit();
        let value = self.declare(expression);
        if needs_emit {
            self.emit(value);
        }
        value
    }

    /// Evaluates an expression that was only declared.
    pub fn emit(&mut self, value: Value) {
        self.push(Statement::Emit(Range::new_from_bounds(value, value)));
    }

    pub fn push(&mut self, statement: Statement) {
        self.function.body.push(statement, self.span);
    }

    /// Starts a block, and returns the enclosing one for [`Builder::close`].
    pub fn open(&mut self) -> Block {
        std::mem::take(&mut self.function.body)
    }

    /// Returns the block that was just built, and goes on with `enclosing`.
    pub fn close(&mut self, enclosing: Block) -> Block {
        std::mem::replace(&mut self.function.body, enclosing)
    }

    pub fn when(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let enclosing = self.open();
        then(self);
        let accept = self.close(enclosing);
        self.push(Statement::If {
            condition,
            accept,
            reject: Block::new(),
        });
    }

    pub fn word(&mut self, value: u32) -> Value {
        self.value(Expression::Literal(Literal::U32(value)))
    }

    pub fn binary(&mut self, op: BinaryOperator, left: Value, right: Value) -> Value {
        self.value(Expression::Binary { op, left, right })
    }

    pub fn is_zero(&mut self, word: Value) -> Value {
        let zero = self.word(0);
        self.binary(BinaryOperator::Equal, word, zero)
    }

    pub fn select(&mut self, condition: Value, accept: Value, reject: Value) -> Value {
        self.value(Expression::Select {
            condition,
            accept,
            reject,
        })
    }

    pub fn convert(&mut self, expr: Value, target: Scalar) -> Value {
        self.value(Expression::As { expr, target })
    }

    pub fn compose(&mut self, ty: Handle<Type>, components: Vec<Value>) -> Value {
        self.value(Expression::Compose { ty, components })
    }

    pub fn element(&mut self, base: Value, index: usize) -> Value {
        let index = index as u32;
        self.value(Expression::AccessIndex { base, index })
    }

    /// A pointer to the part of `variable` that `path` leads to.
    pub fn pointer(&mut self, variable: Handle<GlobalVariable>, path: &[usize]) -> Value {
        let whole = self.value(Expression::GlobalVariable(variable));
        path.iter().fold(whole, |base, &at| self.element(base, at))
    }

    pub fn read(&mut self, variable: Handle<GlobalVariable>, path: &[usize]) -> Value {
        let pointer = self.pointer(variable, path);
        self.load(pointer)
    }

    pub fn load(&mut self, pointer: Value) -> Value {
        self.value(Expression::Load { pointer })
    }

    pub fn store(&mut self, pointer: Value, value: Value) {
        self.push(Statement::Store { pointer, value });
    }

    pub fn parameter(
        &mut self,
        name: &str,
        ty: Handle<Type>,
        binding: Option<naga::Binding>,
    ) -> Value {
        let name = Some(name.to_owned());
        let arguments = &mut self.function.arguments;
        let index = arguments.len() as u32;
        arguments.push(naga::FunctionArgument { name, ty, binding });
        self.value(Expression::FunctionArgument(index))
    }
}
