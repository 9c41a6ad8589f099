"""The sources that a methods paragraph may cite, by the form that they take in the text.

Volumes and pages are given only where a published reference list, or the work's own documentation, confirms them.
"""

REFERENCES = {
    "Álvarez-Carretero et al. 2019": "Álvarez-Carretero S, Goswami A, Yang Z, dos Reis M (2019). Bayesian estimation "
    "of species divergence times using correlated quantitative characters. Syst Biol 68:967-986.",
    "dos Reis & Yang 2011": "dos Reis M, Yang Z (2011). Approximate likelihood calculation on a phylogeny for Bayesian "
    "estimation of divergence times. Mol Biol Evol 28:2161-2172.",
    "dos Reis & Yang 2013": "dos Reis M, Yang Z (2013). The unbearable uncertainty of Bayesian divergence time "
    "estimation. J Syst Evol 51:30-43.",
    "dos Reis et al. 2014": "dos Reis M, Zhu T, Yang Z (2014). The impact of the rate prior on Bayesian estimation of "
    "divergence times with multiple loci. Syst Biol 63:555-565.",
    "Drummond et al. 2006": "Drummond AJ, Ho SYW, Phillips MJ, Rambaut A (2006). Relaxed phylogenetics and dating with "
    "confidence. PLoS Biol.",
    "Felsenstein 1981": "Felsenstein J (1981). Evolutionary trees from DNA sequences: a maximum likelihood approach. "
    "J Mol Evol 17:368-376.",
    "Foreman-Mackey et al. 2013": "Foreman-Mackey D, Hogg DW, Lang D, Goodman J (2013). emcee: the MCMC hammer. "
    "Publ Astron Soc Pac 125:306-312.",
    "Hasegawa et al. 1985": "Hasegawa M, Kishino H, Yano T (1985). Dating of the human-ape splitting by a molecular "
    "clock of mitochondrial DNA. J Mol Evol 22:160-174.",
    "Inoue et al. 2010": "Inoue J, Donoghue PCJ, Yang Z (2010). The impact of the representation of fossil "
    "calibrations on Bayesian estimation of species divergence times. Syst Biol 59:74-89.",
    "Jones et al. 1992": "Jones DT, Taylor WR, Thornton JM (1992). The rapid generation of mutation data matrices from "
    "protein sequences. Comput Appl Biosci 8:275-282.",
    "Jukes & Cantor 1969": "Jukes TH, Cantor CR (1969). Evolution of protein molecules. In Munro HN (ed.), Mammalian "
    "Protein Metabolism, pp. 21-132. Academic Press, New York.",
    "Kimura 1980": "Kimura M (1980). A simple method for estimating evolutionary rates of base substitutions through "
    "comparative studies of nucleotide sequences. J Mol Evol 16:111-120.",
    "Kishino & Hasegawa 1989": "Kishino H, Hasegawa M (1989). Evaluation of the maximum likelihood estimate of the "
    "evolutionary tree topologies from DNA sequence data, and the branching order in Hominoidea. "
    "J Mol Evol 29:170-179.",
    "Kumar et al. 2019": "Kumar R, Carroll C, Hartikainen A, Martin O (2019). ArviZ: a unified library for exploratory "
    "analysis of Bayesian models in Python. J Open Source Softw.",
    "Lartillot et al. 2016": "Lartillot N, Phillips MJ, Ronquist F (2016). A mixed relaxed clock model. "
    "Philos Trans R Soc B.",
    "Le & Gascuel 2008": "Le SQ, Gascuel O (2008). An improved general amino acid replacement matrix. "
    "Mol Biol Evol 25:1307-1320.",
    "Lepage et al. 2007": "Lepage T, Bryant D, Philippe H, Lartillot N (2007). A general comparison of relaxed "
    "molecular clock models. Mol Biol Evol.",
    "Rannala & Yang 2007": "Rannala B, Yang Z (2007). Inferring speciation times under an episodic molecular clock. "
    "Syst Biol 56:453-466.",
    "Shih & Matzke 2013": "Shih PM, Matzke NJ (2013). Primary endosymbiosis events date to the later Proterozoic with "
    "cross-calibrated phylogenetic dating of duplicated ATPase proteins. Proc Natl Acad Sci USA.",
    "Stadler & Yang 2013": "Stadler T, Yang Z (2013). Dating phylogenies with sequentially sampled tips. "
    "Syst Biol 62:674-688.",
    "Tamura 1992": "Tamura K (1992). Estimation of the number of nucleotide substitutions when there are strong "
    "transition-transversion and G+C-content biases. Mol Biol Evol 9:678-687.",
    "Tamura & Nei 1993": "Tamura K, Nei M (1993). Estimation of the number of nucleotide substitutions in the control "
    "region of mitochondrial DNA in humans and chimpanzees. Mol Biol Evol 10:512-526.",
    "Tavaré 1986": "Tavaré S (1986). Some probabilistic and statistical problems in the analysis of DNA sequences. "
    "Lect Math Life Sci 17:57-86.",
    "Thorne et al. 1998": "Thorne JL, Kishino H, Painter IS (1998). Estimating the rate of evolution of the rate of "
    "molecular evolution. Mol Biol Evol 15:1647-1657.",
    "Vehtari et al. 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). Rank-normalization, "
    "folding, and localization: an improved R-hat for assessing convergence of MCMC. Bayesian Anal 16:667-718.",
    "Whelan & Goldman 2001": "Whelan S, Goldman N (2001). A general empirical model of protein evolution derived from "
    "multiple protein families using a maximum-likelihood approach. Mol Biol Evol 18:691-699.",
    "Wilkinson et al. 2011": "Wilkinson RD, Steiper ME, Soligo C, Martin RD, Yang Z, Tavaré S (2011). Dating primate "
    "divergences through an integrated analysis of palaeontological and molecular data. Syst Biol 60:16-31.",
    "Yang 1994": "Yang Z (1994). Maximum likelihood phylogenetic estimation from DNA sequences with variable rates "
    "over sites: approximate methods. J Mol Evol 39:306-314.",
    "Yang 2007": "Yang Z (2007). PAML 4: phylogenetic analysis by maximum likelihood. Mol Biol Evol 24:1586-1591.",
    "Yang & Rannala 1997": "Yang Z, Rannala B (1997). Bayesian phylogenetic inference using DNA sequences: a Markov "
    "chain Monte Carlo method. Mol Biol Evol.",
    "Yang & Rannala 2006": "Yang Z, Rannala B (2006). Bayesian estimation of species divergence times under a "
    "molecular clock using multiple fossil calibrations with soft bounds. Mol Biol Evol 23:212-226.",
    "Zhu et al. 2015": "Zhu T, dos Reis M, Yang Z (2015). Characterization of the uncertainty of divergence time "
    "estimation under relaxed molecular clock models using multiple loci. Syst Biol 64:267-280.",
}


def cited_in(text: str) -> list[str]:
    return [reference for key, reference in REFERENCES.items() if f"({key}" in text or f"; {key}" in text]
