/* Stands in for the helper library that lies beside CUPTI, and that need only be found. */
int nvperf_is_loaded = 1;
