"""The swept collision check, with its bodies, trees and kernels."""
