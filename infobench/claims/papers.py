"""The lecture and the papers behind its claims, as the report's bibliography gives them."""

LECTURE = (
    "Venkatasubramanian, S. The Geometry of Distributions II: Information Distances. Lecture, "
    "University of Utah."
)
ABDULLAH = (
    "Abdullah, A., Kumar, R., McGregor, A., Vassilvitskii, S. and Venkatasubramanian, S. "
    "Sketching, embedding, and dimensionality reduction for information spaces. AISTATS, 2016."
)
ACHLIOPTAS = (
    "Achlioptas, D. Database-friendly random projections: Johnson–Lindenstrauss with binary "
    "coins. Journal of Computer and System Sciences 66(4), 2003."
)
ACKERMANN_BLOMER = (
    "Ackermann, M. R. and Blömer, J. Bregman clustering for separable instances. SWAT, 2010."
)
ACKERMANN_BLOMER_SOHLER = (
    "Ackermann, M. R., Blömer, J. and Sohler, C. Clustering for metric and nonmetric distance "
    "measures. ACM Transactions on Algorithms 6(4), 2010."
)
AGARWAL = (
    "Agarwal, A., Phillips, J. M. and Venkatasubramanian, S. Universal multi-dimensional scaling. "
    "KDD, 2010."
)
BOISSONNAT = (
    "Boissonnat, J.-D., Nielsen, F. and Nock, R. Bregman Voronoi diagrams. Discrete and "
    "Computational Geometry 44(2), 2010."
)
CAYTON = "Cayton, L. Fast nearest neighbor retrieval for Bregman divergences. ICML, 2008."
CHAUDHURI = (
    "Chaudhuri, K. and McGregor, A. Finding metric structure in information theoretic clustering. "
    "COLT, 2008."
)
JOHNSON = (
    "Johnson, W. and Lindenstrauss, J. Extensions of Lipschitz mappings into a Hilbert space. "
    "Contemporary Mathematics 26, 1984."
)
KYNG = (
    "Kyng, R. J., Phillips, J. M. and Venkatasubramanian, S. Johnson–Lindenstrauss dimensionality "
    "reduction on the simplex. Fall Workshop on Computational Geometry, 2010."
)
MANTHEY = (
    "Manthey, B. and Röglin, H. Worst-case and smoothed analysis of k-means clustering with "
    "Bregman divergences. ISAAC, 2009."
)
ZHANG = (
    "Zhang, Z., Ooi, B. C., Parthasarathy, S. and Tung, A. K. H. Similarity search on Bregman "
    "divergence: towards non-metric indexing. PVLDB 2(1), 2009."
)
