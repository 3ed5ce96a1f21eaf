//! `sum` over a window. DataFusion's subtracts what leaves the frame, so one huge double or NaN would spoil the later sums.

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{DataType, FieldRef, Float64Type},
};
use datafusion::{
    common::ScalarValue,
    error::Result as Planned,
    functions_aggregate::sum::Sum,
    logical_expr::{
        Accumulator, AggregateUDFImpl, Signature,
        function::{AccumulatorArgs, StateFieldsArgs},
    },
};

pub const NAME: &str = "moving sum";

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct MovingSum(Sum);

impl AggregateUDFImpl for MovingSum {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Planned<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Planned<Vec<FieldRef>> {
        self.0.state_fields(arguments)
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Planned<Box<dyn Accumulator>> {
        self.0.accumulator(arguments)
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Planned<Box<dyn Accumulator>> {
        match arguments.return_field.data_type() {
            DataType::Float64 => Ok(Box::new(Frame::default())),
            _ => self.0.create_sliding_accumulator(arguments),
        }
    }
}

/// A queue made of two stacks, so that a sum is only ever added to.
#[derive(Debug, Default)]
struct Frame {
    /// For each older number, oldest last, its sum with those before it here.
    older_sums: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Planned<()> {
        for number in columns[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(number);
            self.newer_sum += number;
        }
        Ok(())
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Planned<()> {
        for _ in 0..columns[0].len() - columns[0].null_count() {
            if self.older_sums.is_empty() {
                while let Some(number) = self.newer.pop() {
                    self.older_sums.push(number + self.older_sums.last().unwrap_or(&0.0));
                }
                self.newer_sum = 0.0;
            }
            self.older_sums.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Planned<ScalarValue> {
        let is_empty = self.older_sums.is_empty() && self.newer.is_empty();
        Ok(ScalarValue::Float64((!is_empty).then(|| self.older_sums.last().unwrap_or(&0.0) + self.newer_sum)))
    }

    fn state(&mut self) -> Planned<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Planned<()> {
        self.update_batch(states)
    }

    fn size(&self) -> usize {
        size_of::<f64>() * (self.older_sums.capacity() + self.newer.capacity())
    }
}
