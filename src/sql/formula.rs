//! A whole scalar expression as one function of DataFusion's, which therefore never looks inside it.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::{DataType, Int64Type},
};
use datafusion::{
    common::plan_datafusion_err,
    error::{DataFusionError, Result as Planned},
    logical_expr::{
        ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
    },
};
use parking_lot::Mutex;

use super::{
    scalar::{self, BATCH_ROWS, Context, Failure, Node, Refusable, Ty},
    watch,
};
use crate::{error::Error, read::columnar::weight, report::excerpt};

/// What all of a query's formulas may add to a batch. Each has an equal share.
const MAX_GROWTH_BYTES: usize = 256 << 20;

/// Makes one query's formulas.
#[derive(Debug)]
pub struct Formulas {
    pub context: Context,
    count: AtomicUsize,
}

impl Formulas {
    pub fn new(context: Context) -> Arc<Self> {
        Arc::new(Self { context, count: AtomicUsize::new(0) })
    }

    /// `compile` is given a node for each argument, once their types are known.
    pub fn make(
        self: &Arc<Self>,
        text: String,
        compile: impl Fn(Vec<Node>, &Context) -> Refusable<Node> + Send + Sync + 'static,
    ) -> ScalarUDF {
        let number = self.count.fetch_add(1, Relaxed);
        let body = Body {
            number,
            name: format!("formula {number}"),
            text,
            formulas: Arc::clone(self),
            signature: Signature::one_of(
                vec![TypeSignature::Nullary, TypeSignature::VariadicAny],
                Volatility::Immutable,
            ),
            compile: Box::new(compile),
            compiled: Mutex::default(),
        };
        Formula { body: body.into(), line: LineUse::None }.into()
    }

    /// A formula of one argument, for planning that comes after the syntax tree's.
    pub fn wrap(self: &Arc<Self>, argument: Expr, ty: Ty, convert: fn(Node, &Ty, &Context) -> Refusable<Node>) -> Expr {
        let text = format!("{} as {ty}", argument.schema_name());
        self.make(text, move |mut inputs, context| convert(inputs.remove(0), &ty, context)).call(vec![argument])
    }
}

type Compile = Box<dyn Fn(Vec<Node>, &Context) -> Refusable<Node> + Send + Sync>;

struct Body {
    number: usize,
    name: String,
    text: String,
    formulas: Arc<Formulas>,
    signature: Signature,
    compile: Compile,
    /// For the types that it was last asked about, as DataFusion asks again and again.
    compiled: Mutex<Option<(Vec<DataType>, Node)>>,
}

/// What a formula does with the row's line, which is then its last argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LineUse {
    None,
    /// A failure rejects the file.
    Names,
    /// A failure gives NULL, and the row is taken out further on.
    MakesBadRow,
}

#[derive(Clone)]
pub struct Formula {
    body: Arc<Body>,
    line: LineUse,
}

impl Formula {
    pub fn using_line(&self, line: LineUse) -> ScalarUDF {
        Self { body: Arc::clone(&self.body), line }.into()
    }

    fn node(&self, arguments: &[DataType]) -> Planned<Node> {
        let arguments = &arguments[..arguments.len() - usize::from(self.line != LineUse::None)];
        let mut compiled = self.body.compiled.lock();
        if let Some((_, node)) = compiled.as_ref().filter(|(types, _)| types == arguments) {
            return Ok(node.clone());
        }
        let input = |(index, arrow)| Ok(Node::of_input(index, type_of(arrow)?));
        let inputs = arguments.iter().enumerate().map(input).collect::<Planned<_>>()?;
        let node = (self.body.compile)(inputs, &self.body.formulas.context).map_err(DataFusionError::Plan)?;
        *compiled = Some((arguments.to_vec(), node.clone()));
        Ok(node)
    }

    fn explain(&self, failure: Failure, line: Option<usize>) -> Error {
        let expression = failure.expression.map_or_else(|| excerpt(&self.body.text, 100), |text| text.to_string());
        let error = failure.error.reworded(|reason| format!("the query failed in {expression}: {reason}"));
        error.at_line(line.map(|line| line as u64))
    }

    fn evaluate(&self, node: &Node, inputs: &[ArrayRef], rows: usize) -> Result<ArrayRef, Error> {
        let share = MAX_GROWTH_BYTES / self.body.formulas.count.load(Relaxed);
        let mut room = share + inputs.iter().map(|input| weight(input)).sum::<usize>();
        let (inputs, lines) = inputs.split_at(inputs.len() - usize::from(self.line != LineUse::None));
        let lines = lines.first().and_then(|lines| lines.as_primitive_opt::<Int64Type>());
        let line_of = |row| lines.filter(|lines| lines.is_valid(row)).map(|lines| lines.value(row) as usize);
        let mut arrays = Vec::new();
        for piece in node.evaluate(inputs, rows) {
            let piece = piece.map_err(|failure| failure.error)?;
            for (row, failure) in piece.failures {
                match line_of(piece.first + row) {
                    Some(line) if self.line == LineUse::MakesBadRow => {
                        watch::note_failure(self.body.number, line, || self.explain(failure, Some(line)));
                    }
                    line => return Err(self.explain(failure, line)),
                }
            }
            let added = if piece.array.data_type().is_primitive() { 0 } else { weight(&piece.array) };
            room = room.checked_sub(added).ok_or_else(|| {
                let reason = format!("it adds more than its limit of {} KiB to {BATCH_ROWS} rows", share >> 10);
                self.explain(Error::data(reason).into(), line_of(piece.first))
            })?;
            arrays.push(piece.array);
        }
        Ok(scalar::joined(&arrays, &node.ty)?)
    }
}

pub fn type_of(arrow: &DataType) -> Planned<Ty> {
    Ty::of(arrow).ok_or_else(|| plan_datafusion_err!("a value of the type {arrow} cannot be used"))
}

impl ScalarUDFImpl for Formula {
    fn name(&self) -> &str {
        &self.body.name
    }

    fn schema_name(&self, _: &[Expr]) -> Planned<String> {
        Ok(self.body.text.clone())
    }

    fn signature(&self) -> &Signature {
        &self.body.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Planned<DataType> {
        Ok(self.node(arguments)?.ty.arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let inputs =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Planned<Vec<_>>>()?;
        let node = self.node(&inputs.iter().map(|input| input.data_type().clone()).collect::<Vec<_>>())?;
        let values = self.evaluate(&node, &inputs, call.number_rows);
        values.map(ColumnarValue::Array).map_err(|error| DataFusionError::External(error.into()))
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.body.text)
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        (self.body.number, self.line) == (other.body.number, other.line)
    }
}

impl Eq for Formula {}

impl Hash for Formula {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.body.number.hash(state);
    }
}
