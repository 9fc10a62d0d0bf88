"""One module for each job, with a function run(spark, job)."""
