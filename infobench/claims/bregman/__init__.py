"""Bregman geometry: duality, bisectors, diagrams and the local form."""
