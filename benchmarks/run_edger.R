# Test pseudobulk tables with edgeR's quasi-likelihood F test: run_edger.R DIRECTORY...
# Each directory has counts.csv (units x genes) and design.csv, and gets edger.csv.
for (directory in commandArgs(trailingOnly = TRUE)) {
  counts <- t(read.csv(file.path(directory, "counts.csv"), row.names = 1, check.names = FALSE))
  units <- read.csv(file.path(directory, "design.csv"), row.names = 1)
  design <- model.matrix(~., units)
  start <- proc.time()
  dataset <- edgeR::estimateDisp(edgeR::calcNormFactors(edgeR::DGEList(counts)), design)
  fit <- edgeR::glmQLFit(dataset, design)
  p_values <- edgeR::glmQLFTest(fit, coef = "armb")$table$PValue
  table <- data.frame(
    pvals = p_values, pvals_adj = p.adjust(p_values, "BH"),
    seconds = sum((proc.time() - start)[1:2]), row.names = rownames(counts)
  )
  write.csv(table, file.path(directory, "edger.csv"))
}
