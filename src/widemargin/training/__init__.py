"""Each kind of SVM as the one QP, and its solutions as a model."""
