import os

# These tests make up CUDA pointers and streams, which must not reach a real driver.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
