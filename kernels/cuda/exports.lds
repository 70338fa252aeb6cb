{ global: LayertapCudaV1; local: *; };
