//! DataFusion, set up to see only the arriving file and its lookups, and to call only our functions.

use std::sync::Arc;

use datafusion::{
    catalog::{CatalogProvider, MemoryCatalogProvider, MemorySchemaProvider, TableProvider, streaming::StreamingTable},
    common::tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    config::ConfigOptions,
    datasource::{ViewTable, provider_as_source},
    error::Result as Planned,
    execution::{SessionState, SessionStateBuilder, SessionStateDefaults},
    logical_expr::{Expr, LogicalPlanBuilder, ScalarUDF},
    optimizer::{Optimizer, analyzer::resolve_grouping_function::ResolveGroupingFunction},
    physical_optimizer::{PhysicalOptimizerRule, optimizer::PhysicalOptimizer},
    physical_plan::{
        ExecutionPlan,
        joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec},
        streaming::{PartitionStream, StreamingTableExec},
    },
    prelude::SessionConfig,
};

use super::{
    coercion::Coercion, formula::Formulas, lineage::LINE, moving_sum::MovingSum, rows::Rows, scalar::BATCH_ROWS, steps,
};
use crate::table::TableName;

/// What Athena calls the catalog.
const CATALOG: &str = "awsdatacatalog";
/// These would evaluate an expression on rows that a filter keeps from it, or keep one large constant for every row.
const UNWANTED_RULES: [&str; 3] = ["push_down_filter", "simplify_expressions", "common_sub_expression_eliminate"];

/// `database` is the one that unqualified tables are in.
pub fn session(database: &str, formulas: &Arc<Formulas>, mut functions: Vec<Arc<ScalarUDF>>) -> SessionState {
    // Typing and writing use the other threads, and one partition keeps the file's order.
    let mut config = SessionConfig::new()
        .with_target_partitions(1)
        .with_batch_size(BATCH_ROWS)
        .with_create_default_catalog_and_schema(false)
        .with_default_catalog_and_schema(CATALOG, database);
    let options = config.options_mut();
    options.sql_parser.default_null_ordering = "nulls_last".into();
    options.execution.enable_recursive_ctes = false;
    options.optimizer.join_reordering = false;

    functions.extend(steps::functions());
    let mut aggregates = SessionStateDefaults::default_aggregate_functions();
    aggregates.push(Arc::new(MovingSum::default().into()));
    let coercion = Arc::new(Coercion(Arc::clone(formulas)));
    let mut planners = SessionStateDefaults::default_expr_planners();
    planners.insert(0, coercion.clone());
    let mut rules = Optimizer::new().rules;
    rules.retain(|rule| !UNWANTED_RULES.contains(&rule.name()));
    let mut physical_rules = PhysicalOptimizer::new().rules;
    physical_rules.retain(|rule| !rule.name().starts_with("FilterPushdown"));
    physical_rules.insert(0, Arc::new(StreamThroughJoins));
    SessionStateBuilder::new()
        .with_config(config)
        .with_expr_planners(planners)
        .with_scalar_functions(functions)
        .with_aggregate_functions(aggregates)
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_analyzer_rules(vec![coercion, Arc::new(ResolveGroupingFunction::new())])
        .with_optimizer_rules(rules)
        .with_physical_optimizer_rules(physical_rules)
        .build()
}

/// Replaces the session's tables.
pub fn show_tables<'a>(
    session: &SessionState,
    tables: impl Iterator<Item = (&'a TableName, &'a Arc<Rows>)>,
) -> Planned<()> {
    let catalog = MemoryCatalogProvider::new();
    for (name, rows) in tables {
        let database = catalog.schema(&name.database).unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()));
        database.register_table(name.table.clone(), without_line(rows)?)?;
        catalog.register_schema(&name.database, database)?;
    }
    session.catalog_list().register_catalog(CATALOG.into(), Arc::new(catalog));
    Ok(())
}

/// `*` must not see the line.
fn without_line(rows: &Arc<Rows>) -> Planned<Arc<dyn TableProvider>> {
    let table = StreamingTable::try_new(rows.schema().clone(), vec![rows.clone()])?;
    let scan = LogicalPlanBuilder::scan("rows", provider_as_source(Arc::new(table)), None)?;
    let columns = scan.schema().columns().into_iter().filter(|column| column.name != LINE).map(Expr::Column);
    Ok(Arc::new(ViewTable::new(scan.project(columns)?.build()?, None)))
}

/// The columns that each scan under `plan` reads, of the scans that are wanted.
pub fn scans(plan: &Arc<dyn ExecutionPlan>, is_wanted: impl Fn(&StreamingTableExec) -> bool) -> Vec<Vec<usize>> {
    let mut found = Vec::new();
    // The closure cannot fail.
    let _ = plan.apply(|node| {
        if let Some(scan) = node.downcast_ref::<StreamingTableExec>().filter(|scan| is_wanted(scan)) {
            let all = || (0..scan.partition_schema().fields().len()).collect();
            found.push(scan.projection().as_ref().map_or_else(all, |some| some.to_vec()));
        }
        Ok(TreeNodeRecursion::Continue)
    });
    found
}

/// A join holds its left side in memory, so the arriving file is moved to the right.
#[derive(Debug)]
struct StreamThroughJoins;

impl PhysicalOptimizerRule for StreamThroughJoins {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Planned<Arc<dyn ExecutionPlan>> {
        let is_file = |scan: &StreamingTableExec| scan.partition_schema().column_with_name(LINE).is_some();
        let swapped = plan.transform_up(|node| {
            let reads_file: Vec<bool> = node.children().iter().map(|side| !scans(side, is_file).is_empty()).collect();
            if reads_file != [true, false] {
                Ok(Transformed::no(node))
            } else if let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| !join.null_aware) {
                join.swap_inputs(*join.partition_mode()).map(Transformed::yes)
            } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
                join.swap_inputs().map(Transformed::yes)
            } else if let Some(join) = node.downcast_ref::<CrossJoinExec>() {
                join.swap_inputs().map(Transformed::yes)
            } else {
                Ok(Transformed::no(node))
            }
        });
        Ok(swapped?.data)
    }

    fn name(&self) -> &str {
        "stream_through_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
